// The words beside the graph: the step's equations, the selected tensor, and what a search finds.

const tableOf = (rows, className) =>
  make(
    "table",
    className,
    ...rows.map((row) => make("tr", "", ...row.map((cell) => make("td", "", cell)))),
  );

function showStep() {
  const { at } = state,
    { node, title, lines } = steps[at],
    isForward = at < SEED;
  const [first, last] = passOf(at);
  const place = nestOf(node).map(fullName);
  document.body.classList.toggle("in-forward", isForward);
  byId("where").textContent = [
    isForward ? "Forward pass" : "Backward pass",
    at !== SEED && (place.join(" › ") || node.module),
    at !== SEED && node.line?.place,
  ]
    .filter(Boolean)
    .join("  ·  ");
  byId("title").textContent = title;
  byId("lines").replaceChildren(
    ...lines.map(({ terms = [], numbers = [], cells, notes }) =>
      make(
        "div",
        "equation",
        ...terms.map((term) => make("span", "term", term)),
        ...numbers.map((term) => make("span", "numbers", term)),
        cells && tableOf(cells, "numbers"),
        notes && make("span", "note", notes.join("; ")),
      ),
    ),
  );
  byId("count").textContent = `step ${at - first + 1} of ${last - first + 1}`;
  Object.assign(byId("slider"), { max: last - first + 1, value: at - first + 1 });
  byId("forward").setAttribute("aria-pressed", isForward);
  byId("backward").setAttribute("aria-pressed", !isForward);
  byId("back").disabled = at === 0;
  byId("next").disabled = at === steps.length - 1;
}

function link(onclick, className, ...children) {
  return Object.assign(make("button", className, ...children), { onclick });
}

/** An array's elements, shaded by their size. */
function arrayOf({ about, cells, corner }, id, colour) {
  const table = cells && tableOf(cells),
    entries = [...(table?.querySelectorAll("td") ?? [])];
  const sizes = entries.map((td) => Math.abs(td.textContent.replaceAll("−", "-")) || 0);
  const largest = Math.max(...sizes) || 1;
  entries.forEach((td, i) => {
    td.style.background = `color-mix(in srgb, var(--${colour}) ${Math.round((30 * sizes[i]) / largest)}%, white)`;
  });
  return Object.assign(
    make("div", "", make("p", "", about), table, corner && make("small", "", corner)),
    { id },
  );
}

function showDetails() {
  const node = state.selected,
    details = byId("details");
  details.hidden = !node;
  if (!node) return;
  const close = Object.assign(
    link(() => select(null), "", "×"),
    { id: "deselect", ariaLabel: "Close" },
  );
  const facts = [
    node.value && (node.shape ? `shape ${node.shape}` : "scalar"),
    node.dtype,
    node.module,
    node.contents,
  ];
  const sections = [
    close,
    make("h2", "", node.name),
    node.formula && link(() => go(node.madeAt), "", `${node.symbol} = ${node.formula}`),
    make("small", "", facts.filter(Boolean).join(", ")),
  ];
  const section = (heading, ...content) => sections.push(make("h3", "", heading), ...content);
  if (node.value) section("Value", arrayOf(node.value, "value", "blue"));
  if (node.grad)
    section(`Gradient, ∂${data.root}/∂${node.symbol}`, arrayOf(node.grad, "gradient", "gradient"));
  if (node.line)
    section("Made at", make("code", "", node.line.code), make("small", "", node.line.place));
  else if (node.formula)
    section(
      "Made at",
      make("small", "", "To see the line, give draw_backward a function that computes the loss."),
    );
  if (node.parts) {
    section(
      `${counted(node.parts.length, "step")} ${node.parts[1] ? "add" : "adds"} to its gradient`,
      ...node.parts.map(({ from, amount, total }, i) =>
        link(
          () => go(from.passedAt),
          "part",
          `Step ${from.passedAt - SEED + 1}: ${steps[from.passedAt].title}`,
          make(
            "small",
            "",
            node.grad.isNorm
              ? `adds a part of norm ${amount}${i ? `, and the sum has ${total}` : ""}`
              : `adds ${amount}${i ? `, which makes ${total}` : ""}`,
          ),
        ),
      ),
    );
  }
  details.replaceChildren(...sections.filter(Boolean));
  details.scrollTop = 0;
}

/** Items whose name has the words, the closest first, and then those whose op or module has. */
function matchesOf(query) {
  const plain = (text) => (text ?? "").normalize("NFKC").toLowerCase(); // so h2 finds h₂
  const wanted = plain(query).trim();
  const rank = (item) => {
    const name = plain(item.name),
      others = [item.kind, item.op, item.module].map(plain);
    return [
      item.name === query,
      name === wanted,
      name.startsWith(wanted),
      name.includes(wanted),
      others.some((text) => text.includes(wanted)),
    ].indexOf(true);
  };
  const ranked = wanted ? [...groups, ...nodes].map((item) => [rank(item), item]) : [];
  return ranked
    .filter(([r]) => r >= 0)
    .sort(([a], [b]) => a - b)
    .map(([, item]) => item);
}

const LISTED = 50;
const finder = { matches: [], chosen: 0 };

function showMatches(matches, chosen = 0) {
  const list = byId("matches"),
    search = byId("search");
  Object.assign(finder, { matches: matches ?? [], chosen });
  list.hidden = !matches;
  search.setAttribute("aria-expanded", Boolean(matches));
  search.setAttribute("aria-activedescendant", `match-${chosen}`);
  const rows = finder.matches.slice(0, LISTED).map((item, i) => {
    const about = [item.kind, item.formula && `= ${item.formula}`, nestOf(item).at(-1)?.name];
    return Object.assign(
      make("li", "", item.name, make("small", "", about.filter(Boolean).join(", "))),
      {
        id: `match-${i}`,
        role: "option",
        ariaSelected: i === chosen,
        onclick: () => find(item),
      },
    );
  });
  const more = finder.matches.length - rows.length;
  const remark = more ? `and ${more} more` : !rows.length && "Nothing on this page has that name";
  list.replaceChildren(...rows, ...(remark ? [make("li", "", make("small", "", remark))] : []));
  list.scrollTop = (rows[chosen]?.offsetTop ?? 0) - list.clientHeight / 2;
}
