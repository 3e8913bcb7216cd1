// The graph on the screen: `draw` makes its elements, and `paint` shows the step on them.

let drawing; // the layout, with an element for each box and arrow

const PHONE = 700; // the widest window with one column, as in page.css
const isAcross = () =>
  data.direction ? data.direction === "LR" : innerWidth > Math.min(PHONE, innerHeight);

const pen = document.createElement("canvas").getContext("2d");
function widthOf(text, font = "15px") {
  pen.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return pen.measureText(text).width;
}

/** The tensor whose numbers a box shows. For a group, the last that it hands on, and best a named one. */
function faceOf(item) {
  if (!item.items) return item;
  const leaves = (node) =>
    node.ops && !(node.readers.length && node.readers.every((x) => nestOf(x).includes(item)));
  return (item.face ??=
    item.nodes.findLast((node) => node.isNamed && leaves(node)) ?? item.nodes.findLast(leaves));
}

/** A box's name, the rest of its heading, and a remark under that. */
function wordsOf(item) {
  if (item.items) {
    const isInHeading = item.kind.startsWith("×") || /^\d+$/.test(item.name); // loop ×50, 0 Linear
    const what = isInHeading || !item.kind ? counted(item.ops, "op") : item.kind;
    const remark = `${what} → ${faceOf(item).name}`;
    return { name: item.name, rest: isInHeading ? ` ${item.kind}` : "", remark };
  }
  const isShort = `${item.name}${item.formula}`.length <= 20;
  const rest = item.formula ? (isShort ? ` = ${item.formula}` : `  ${item.op}`) : "";
  return {
    name: item.name,
    rest,
    remark: item.contents ?? (item.shape ? `shape ${item.shape}` : ""),
  };
}

const isBroken = (digits = "") => /NaN|∞/.test(digits);
const captionOf = (word, array) => (array?.isNorm ? `‖${word}‖` : word);

function sizeOf(item) {
  if (item === tree) return { width: 0, height: 0 };
  if (item.items && isOpen(item))
    return { width: widthOf(fullName(item), "bold 15px") + 50, height: 34 };
  item.size ??= (() => {
    const { name, rest, remark } = wordsOf(item),
      { value, grad, parts = [] } = faceOf(item);
    const numbers = [value?.brief, grad?.brief, ...parts.map((part) => part.total)].filter(Boolean);
    const widths = [
      widthOf(item.items ? `+ ${name}` : name, "bold 15px") + widthOf(rest),
      widthOf(remark, "12px"),
      ...numbers.map((text) => widthOf(text) + widthOf(captionOf("so far", value), "12px") + 6),
    ];
    const rows = [remark, value, grad].filter(Boolean).length;
    return { width: Math.min(290, Math.ceil(Math.max(...widths)) + 20), height: 30 + 22 * rows };
  })();
  return item.size;
}

function placed(element, { x, y, width, height }) {
  Object.assign(element.style, {
    left: `${x}px`,
    top: `${y}px`,
    width: `${width}px`,
    height: `${height}px`,
  });
  return element;
}

function boxFor(item, rectangle) {
  const { name, rest, remark } = wordsOf(item),
    { value, grad } = faceOf(item);
  return placed(
    make(
      "button",
      `box ${item.role ?? "group"}`,
      make("span", "heading", make("b", "name", name), rest),
      remark && make("span", "", make("small", "", remark)),
      value &&
        make(
          "span",
          "row forward",
          make("small", "", captionOf("value", value)),
          make("span", "value"),
        ),
      grad && make("span", "row gradient", make("small"), make("span", "grad")),
    ),
    rectangle,
  );
}

function labelFor(group, { x, y, width }) {
  const label = make(
    "button",
    "label",
    make("b", "name", group.name),
    group.kind && ` ${group.kind}`,
  );
  Object.assign(label.style, {
    left: `${x + 5}px`,
    top: `${y + 5}px`,
    maxWidth: `${width - 10}px`,
  });
  return label;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children.filter(Boolean));
  return element;
}

function arrowFor({ runs, slope }, point) {
  const end = runs.at(-1),
    tip = end.to,
    stop = (u) => Math.min(u, tip - 7);
  const curves = runs.slice(1).map((run, i) => {
    const middle = (runs[i].to + stop(run.from)) / 2;
    return `L${point(runs[i].to, runs[i].v)}C${point(middle, runs[i].v)} ${point(middle, run.v)} ${point(stop(run.from), run.v)}`;
  });
  const last = runs.at(-2),
    isLevel = Math.abs(last.v - end.v) < 20 && isAcross();
  const [x, y] = point((last.to + end.from) / 2 - 2, (last.v + end.v) / 2 - (isLevel ? 12 : 0));
  return shape(
    "g",
    { class: "edge" },
    shape("path", {
      d: `M${point(runs[0].from, runs[0].v)}${curves.join("")}L${point(tip - 7, end.v)}`,
    }),
    shape("polygon", {
      points: [point(tip, end.v), point(tip - 9, end.v - 4.5), point(tip - 9, end.v + 4.5)].join(
        " ",
      ),
    }),
    slope && shape("text", { x, y }, `× ${slope}`),
  );
}

function draw() {
  const focused = [...(drawing?.buttons ?? [])].find(
    ([, button]) => button === document.activeElement,
  );
  drawing = { ...layOut(sizeOf, isAcross()), buttons: new Map() };
  const frames = [];
  for (const [item, rectangle] of drawing.rectangles) {
    if (item === tree) continue;
    const isFrame = item.items && isOpen(item);
    const button = (isFrame ? labelFor : boxFor)(item, rectangle);
    if (isFrame) frames.push(placed(make("div", "frame"), rectangle));
    if (item.items) button.setAttribute("aria-expanded", isOpen(item));
    button.title = item.items
      ? fullName(item)
      : [item.name, item.formula].filter(Boolean).join(" = ");
    button.onclick = () => (item.items ? toggle(item) : select(item));
    button.onfocus = () =>
      button.matches(":focus-visible") &&
      reveal([{ ...rectangle, ...(isFrame && sizeOf(item)) }], true);
    drawing.buttons.set(item, button);
  }
  for (const edge of drawing.edges) edge.element = arrowFor(edge, drawing.point);
  drawing.arrows = shape("svg", { width: 1, height: 1, "aria-hidden": true });
  world.replaceChildren(...frames, drawing.arrows, ...drawing.buttons.values());
  drawing.buttons.get(focused?.[0])?.focus({ preventScroll: true });
}

function paint() {
  const { at } = state,
    { node: current } = steps[at];
  const isMade = (node) => !(node.madeAt > at);
  for (const [item, box] of drawing.buttons) {
    if (item.items && isOpen(item)) continue;
    const face = faceOf(item),
      gradient = gradientNow(face);
    const write = (selector, text) => box.querySelector(selector)?.replaceChildren(text);
    write(".value", isMade(face) ? face.value?.brief : "");
    write(".grad", gradient?.text ?? "");
    write(
      ".gradient small",
      captionOf(gradient && !gradient.isWhole ? "so far" : "grad", face.grad),
    );
    const marks = {
      current: item === boxOf(current),
      selected: state.selected && item === boxOf(state.selected),
      ahead: at < SEED && !isMade(face),
      partial: gradient && !gradient.isWhole,
      "broken-value": isMade(face) && isBroken(face.value?.brief),
      "broken-grad": isBroken(gradient?.text),
    };
    for (const [mark, isOn] of Object.entries(marks)) box.classList.toggle(mark, Boolean(isOn));
  }
  const layers = { ahead: [], behind: [], lit: [] }; // arrows that share a lane hide one another
  for (const { uses, element } of drawing.edges) {
    const when = ({ node, reader }) =>
      at < SEED ? reader.madeAt : node.role === "input" ? Infinity : reader.passedAt;
    const times = uses.map(when);
    const layer = times.includes(at) ? "lit" : times.some((time) => time < at) ? "behind" : "ahead";
    element.setAttribute("class", `edge ${layer}`);
    layers[layer].push(element);
  }
  drawing.arrows.replaceChildren(...Object.values(layers).flat());
}
