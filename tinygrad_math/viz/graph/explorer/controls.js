// What the reader can do, the buttons and keys that do it, and the page's first view.

// The least share of its natural size at which the page shows text unasked, in a step and at the start.
const LEGIBLE = 0.68,
  OVERVIEW = 0.5;

const passOf = (at) => (at < SEED ? [0, SEED - 1] : [SEED, steps.length - 1]);
const rectangleOf = (item) => drawing.rectangles.get(boxOf(item));

/** Show the whole graph if it can be read so, and else an item with what feeds it. */
function frame(item, glides) {
  const whole = drawing.rectangles.get(tree),
    fitting = scaleToFit(whole);
  const least = (state.at === SEED && !state.selected ? OVERVIEW : LEGIBLE) * naturalScale();
  if (!camera.isManual && fitting >= least) return centre(whole, fitting, glides);
  const target = rectangleOf(item);
  if (!camera.isManual) {
    centre(target, 0.85 * naturalScale(), glides);
    const inside = (offset, size, room) =>
      size < room ? (room - size) / 2 : Math.min(0, Math.max(offset, room - size));
    camera.x = inside(camera.x, camera.scale * whole.width, main.clientWidth);
    camera.y = inside(camera.y, camera.scale * whole.height, main.clientHeight);
  }
  const isNear = ({ x, y }) =>
    camera.scale * Math.abs(x - target.x) < main.clientWidth * 0.7 &&
    camera.scale * Math.abs(y - target.y) < main.clientHeight * 0.7;
  reveal(
    [...(item.inputs ?? []).map(({ node }) => rectangleOf(node)).filter(isNear), target],
    glides,
  );
}

/** Open or close groups by `change`, and keep the item where it was while the rest move. */
function rearrange(item, change) {
  const before = drawing.rectangles;
  change();
  draw();
  const anchor = [item, ...nestOf(item).reverse()].find(
    (x) => before.has(x) && drawing.rectangles.has(x),
  );
  const [was, now] = [before.get(anchor), drawing.rectangles.get(anchor)];
  pan(camera.scale * (was.x - now.x), camera.scale * (was.y - now.y));
  world.getBoundingClientRect(); // the camera glides on from here
  paint();
}

function go(wanted) {
  state.at = Math.max(0, Math.min(steps.length - 1, wanted));
  const { node } = steps[state.at];
  const closed = state.at === SEED ? [] : nestOf(node).filter((group) => !state.opened.has(group));
  showStep();
  if (state.selected && innerWidth <= PHONE) select(null); // the details would push the step off the screen
  if (closed.length === state.visited.size && closed.every((group) => state.visited.has(group)))
    paint();
  else
    rearrange(node, () => {
      state.visited = new Set(closed);
    });
  frame(node, true);
}

function skipGroup() {
  const { parent } = steps[state.at].node,
    [, last] = passOf(state.at);
  const next = steps.findIndex((step, i) => i > state.at && !parent.nodes.includes(step.node));
  go(parent === tree ? state.at + 1 : next < 0 ? last : Math.min(next, last + 1));
}

function select(node) {
  const left = state.selected;
  state.selected = node;
  showDetails();
  paint();
  if (node ?? left) frame(node ?? left, true);
  if (!node && document.activeElement === document.body)
    drawing.buttons.get(left)?.focus({ preventScroll: true });
}

function toggle(group) {
  rearrange(group, () => {
    if (!isOpen(group)) return [...nestOf(group), group].forEach((x) => state.opened.add(x));
    state.opened.delete(group);
    state.visited.delete(group);
  });
  frame(group, true);
}

function setOpen(opened) {
  const item = state.selected ?? steps[state.at].node;
  rearrange(item, () => Object.assign(state, { opened: new Set(opened), visited: new Set() }));
  camera.isManual = false;
  frame(item, true);
}

function find(item) {
  showMatches(null);
  rearrange(item, () => nestOf(item).forEach((group) => state.opened.add(group)));
  camera.isManual = false;
  if (item.items) frame(item, true);
  else select(item);
  drawing.buttons.get(item).focus({ preventScroll: true });
}

function fit() {
  const whole = drawing.rectangles.get(tree);
  camera.isManual = false;
  centre(whole, scaleToFit(whole), true);
}

/** Open the groups level by level, while the graph fits. A bare one may get smaller for that. */
function openWhatFits() {
  for (let level = tree.items; (level = level.filter((item) => item.items)).length;) {
    const isBare = boxesIn(tree).filter((box) => box.ops).length <= 4 && level.length === 1;
    level.forEach((group) => state.opened.add(group));
    const count = boxesIn(tree).length;
    const least = (isBare ? OVERVIEW : LEGIBLE) * naturalScale();
    const fits = () => scaleToFit(layOut(sizeOf, isAcross()).rectangles.get(tree)) >= least;
    if (!(data.maxNodes ? count <= data.maxNodes : count < 200 && fits())) {
      return level.forEach((group) => state.opened.delete(group));
    }
    level = level.flatMap((group) => group.items);
  }
}

/** page.html#3 is step 3 of the backward pass, and #f3 of the forward pass. */
function followAddress() {
  const [, isForward, number = 1] = location.hash.match(/^#(f?)(\d+)$/) ?? [];
  const [first, last] = passOf(isForward ? 0 : SEED);
  go(Math.max(first, Math.min(last, first + Number(number) - 1)));
}

const actions = {
  next: [() => go(state.at + 1), "ArrowRight", "ArrowDown", "PageDown"],
  back: [() => go(state.at - 1), "ArrowLeft", "ArrowUp", "PageUp"],
  first: [() => go(passOf(state.at)[0]), "Home"],
  last: [() => go(passOf(state.at)[1]), "End"],
  forward: [() => go(0), "f", "F"],
  backward: [() => go(SEED), "b", "B"],
  skip: [skipGroup, "s", "S"],
  "open-all": [() => setOpen(groups), "o", "O"],
  "close-all": [() => setOpen([]), "c", "C"],
  "zoom-in": [() => zoom(1.25), "+", "="],
  "zoom-out": [() => zoom(0.8), "-"],
  explain: [() => byId("keys").togglePopover(), "?"],
  fit: [fit, "0"],
  find: [
    () => {
      byId("search").focus();
      byId("search").select();
    },
    "/",
  ],
};
const PANS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

for (const [id, [action]] of Object.entries(actions)) byId(id)?.addEventListener("click", action);
addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target === byId("search")) return;
  if (event.key === "Escape") return select(null);
  const [action] = Object.values(actions).find((keys) => keys.includes(event.key)) ?? [];
  if (!action) return;
  event.preventDefault();
  if (event.shiftKey && event.key in PANS) pan(...PANS[event.key].map((sign) => 120 * sign));
  else action();
});

byId("slider").oninput = ({ target }) => go(passOf(state.at)[0] + target.valueAsNumber - 1);
byId("search").oninput = ({ target }) =>
  showMatches(target.value.trim() ? matchesOf(target.value) : null);
byId("search").onblur = () => showMatches(null);
byId("matches").onmousedown = (event) => event.preventDefault(); // the search keeps the focus
byId("search").onkeydown = (event) => {
  const { matches, chosen } = finder,
    listed = Math.min(LISTED, matches.length);
  const move = { ArrowDown: 1, ArrowUp: listed - 1 }[event.key];
  if (event.key === "Escape") event.target.blur();
  else if (event.key === "Enter" && listed) find(matches[chosen]);
  else if (move !== undefined && listed) showMatches(matches, (chosen + move) % listed);
  else return;
  event.preventDefault();
};

// A notebook may give its frame a size only later, so the first view waits for one.
function fillWindow() {
  if (!main.clientWidth) return;
  const isFirst = !drawing;
  if (isFirst) {
    showStep();
    openWhatFits();
  }
  draw();
  if (isFirst) followAddress();
  paint();
  frame(state.selected ?? steps[state.at].node, false);
}
byId("folding").hidden = !groups.length;
addEventListener("hashchange", followAddress);
addEventListener("resize", fillWindow);
new ResizeObserver(() => drawing || fillWindow()).observe(main); // a first size may send no event
fillWindow();
