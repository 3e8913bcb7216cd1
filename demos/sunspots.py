"""An MLP forecasts next year's sunspots from the last nine, and is judged against simple rules.

The data is the yearly record for 1700 to 2008 that statsmodels ships, from the US National
Geophysical Data Center. The last 62 years are held out.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from statsmodels.datasets import sunspots

import tinygrad_math as tm
from tinygrad_math import nn, optim
from tinygrad_math.nn import functional as F

LAGS, HELD_OUT = 9, 62


def network(seed, x, y, x_test, epochs):
    """The forecasts of a network that learns the standardised count."""
    tm.manual_seed(seed)
    model = nn.Sequential(nn.Standardize.fit(x), *nn.MLP([LAGS, 32, 1]))
    adam = optim.Adam(model.parameters(), lr=3e-3, weight_decay=1e-2)
    target = (y - y.mean()) / y.std()
    tm.fit(model, x, target, loss=F.mse_loss, optimizer=adam, epochs=epochs, progress=False)
    return model.predict(x_test).ravel() * y.std() + y.mean()


def autoregression(x, y, x_test):
    """The forecasts of the least-squares line through the same lags."""
    weights = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[0]
    return x_test @ weights[:-1] + weights[-1]


def main(quick=False, out=Path("out")):
    record = sunspots.load_pandas().data
    windows = np.lib.stride_tricks.sliding_window_view(record.SUNACTIVITY.to_numpy(), LAGS + 1)
    x, y = windows[:-HELD_OUT, :-1], windows[:-HELD_OUT, -1]
    x_test, y_test = windows[-HELD_OUT:, :-1], windows[-HELD_OUT:, -1]

    seeds, epochs = (1, 40) if quick else (5, 200)
    runs = [network(seed, x, y, x_test, epochs) for seed in range(seeds)]
    runs.sort(key=lambda forecast: F.rmse_loss(forecast, y_test).item())
    forecasts = {
        "persistence": x_test[:, -1],
        "linear autoregression": autoregression(x, y, x_test),
        "network": runs[seeds // 2],
    }
    rmse = {name: F.rmse_loss(forecast, y_test).item() for name, forecast in forecasts.items()}

    years = record.YEAR[-HELD_OUT:]
    figure, ax = plt.subplots(figsize=(11, 4.5), layout="constrained")
    ax.fill_between(years, y_test, color="0.85", label="observed")
    for (name, forecast), style in zip(forecasts.items(), [":", "--", "-"], strict=True):
        note = f" (median of {seeds} seeds)" if name == "network" else ""
        print(f"RMSE of {name}: {rmse[name]:.1f}{note}")
        ax.plot(years, forecast, style, label=f"{name}, RMSE {rmse[name]:.1f}")
    ax.set(title="One-year forecasts on the held-out years", xlabel="year", ylabel="sunspot number")
    figure.legend(loc="outside lower center", ncols=4)
    out.mkdir(parents=True, exist_ok=True)
    picture = out / "sunspots.png"
    figure.savefig(picture)
    plt.close(figure)
    print(f"Picture: {picture}")
    return {"rmse": rmse, "picture": picture}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter run")
    main(parser.parse_args().quick)
