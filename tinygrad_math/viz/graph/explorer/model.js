// The data that page.py wrote, linked up, and what the reader has done with it.
//
// A node is a tensor, or some hidden ones. A group has `items`, which are nodes and groups. A step
// is one op in one pass, and `steps` has the forward pass and then the backward pass.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { nodes } = data;
const groups = [];
const steps = [...data.forward, ...data.backward];
const SEED = data.forward.length; // the first step of the backward pass

let opsSoFar = 0;
function linked(item, parent) {
  if (typeof item === "number") {
    opsSoFar += nodes[item].ops ?? 0;
    return Object.assign(nodes[item], { parent, nodes: [nodes[item]] });
  }
  const opsBefore = opsSoFar;
  if (parent) groups.push(item);
  item.parent = parent;
  item.items = item.items.map((member) => linked(member, item));
  item.nodes = item.items.flatMap((member) => member.nodes);
  item.ops = opsSoFar - opsBefore;
  item.name ||= `ops ${opsBefore + 1}–${opsSoFar}`;
  return item;
}
const tree = linked(data.tree, null);

steps.forEach((step, i) => {
  step.node = nodes[step.node];
  step.node[i < SEED ? "madeAt" : "passedAt"] = i;
});
for (const node of nodes) node.readers = [];
for (const node of nodes) {
  for (const input of node.inputs) {
    input.node = nodes[input.node];
    input.node.readers.push(node);
  }
  for (const part of node.parts ?? []) part.from = nodes[part.from];
}

const state = {
  at: SEED,
  selected: null,
  opened: new Set(), // by the reader, or at the start
  visited: new Set(), // open only while the step is inside them
};

const isOpen = (group) => group === tree || state.opened.has(group) || state.visited.has(group);

/** The groups around an item, outermost first. */
const nestOf = (item) => (item.parent === tree ? [] : [...nestOf(item.parent), item.parent]);

/** What stands for an item on the screen: itself, or a closed group. */
const boxOf = (item) => nestOf(item).find((group) => !isOpen(group)) ?? item;

const boxesIn = (item) => (item.items && isOpen(item) ? item.items.flatMap(boxesIn) : [item]);

const fullName = (group) => `${group.name} ${group.kind}`.trim();
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

/** What the passes have found of a node's gradient by now: nothing, a partial sum, or all of it. */
function gradientNow(node) {
  if (!node.grad || state.at < SEED) return null;
  const parts = node.parts ?? [];
  const added = parts.filter((part) => part.from.passedAt <= state.at);
  if (added.length < parts.length) return added.length ? { text: added.at(-1).total } : null;
  const isKnown = added.length || node.readers.every((reader) => reader.passedAt <= state.at);
  return isKnown ? { text: node.grad.brief, isWhole: true } : null;
}

/** An element. Strings among its children are text, so no name is ever read as markup. */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}
