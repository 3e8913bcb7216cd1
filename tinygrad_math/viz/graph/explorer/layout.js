// Where the boxes and arrows go. Each open group is laid out in columns, and is then one large box
// in the group around it. `u` runs along the flow and `v` across it, whichever way the page turns.
//
// All arrows from one box share a lane, so a weight that is read 50 times is one line that forks.

const LANE = 7,
  APART = 16,
  BORDER = 14,
  LABEL = 26;

/** The rectangle of each item that can be seen, and the route of each arrow. */
function layOut(sizeOf, isAcross) {
  const edges = visibleEdges();
  const levels = new Map();
  const levelOf = (group) => levels.get(group) ?? levels.set(group, { links: [] }).get(group);
  for (const edge of edges) {
    edge.hops = hopsOf(edge);
    for (const hop of edge.hops) levelOf(hop.group).links.push(hop);
  }

  function measure(item) {
    const { width, height } = sizeOf(item);
    const size = isAcross ? { length: width, breadth: height } : { length: height, breadth: width };
    if (!(item.items && isOpen(item))) return size;
    const cells = new Map(item.items.map((x) => [x, { item: x, ...measure(x) }]));
    return arrange(levelOf(item), cells, size, isAcross);
  }

  const rectangles = new Map();
  const point = (u, v) => (isAcross ? [u, v] : [v, u]);
  function place(item, cell, u, v) {
    const [[x, y], [width, height]] = [point(u, v), point(cell.length, cell.breadth)];
    rectangles.set(item, { x, y, width, height });
    if (!cell.cells) return;
    Object.assign(levelOf(item), { u, v });
    for (const [member, inner] of cell.cells) place(member, inner, u + inner.u, v + inner.v);
  }
  place(tree, measure(tree), 0, 0);
  for (const edge of edges) edge.runs = edge.hops.flatMap((hop) => runsOf(hop, levelOf(hop.group)));
  return { rectangles, edges, point };
}

function visibleEdges() {
  const edges = [];
  for (const target of boxesIn(tree)) {
    const bySource = new Map();
    for (const reader of target.nodes) {
      for (const { node, slope } of reader.inputs) {
        const source = boxOf(node);
        if (source === target) continue;
        const edge = bySource.get(source) ?? { source, target, uses: [], order: bySource.size };
        bySource.set(source, edge);
        edge.uses.push({ node, reader });
        if (source === node && target === reader) edge.slope = slope;
      }
    }
    edges.push(...bySource.values());
  }
  return edges;
}

/** An edge's way through each group. With no `from` it enters the group, and with no `to` it leaves. */
function hopsOf(edge) {
  const [up, down] = [edge.source, edge.target].map((box) => [...nestOf(box), box]);
  const shared = up.findIndex((item, i) => item !== down[i]);
  for (const nest of [up, down]) nest.splice(0, shared);
  return [
    ...up
      .slice(1)
      .reverse()
      .map((from) => ({ edge, group: from.parent, from })),
    { edge, group: up[0].parent, from: up[0], to: down[0] },
    ...down.slice(1).map((to) => ({ edge, group: to.parent, to })),
  ];
}

/** Lay out one group. Returns its size, its cells, and where each lane crosses its border. */
function arrange({ links }, cells, label, isAcross) {
  const columns = inColumns(links, cells);
  const entries = new Map(),
    exits = new Map(),
    lanes = new Map();
  const laneAt = (source, rank) => {
    const lane = lanes.get(source) ?? lanes.set(source, []).get(source);
    if (!lane[rank])
      columns[rank].push(
        (lane[rank] = { rank, length: 0, breadth: 0, v: 0, before: [], after: [] }),
      );
    return lane[rank];
  };
  for (const hop of links) {
    const { source, order } = hop.edge;
    const [from, to] = [cells.get(hop.from), cells.get(hop.to)];
    hop.path = from ? [{ cell: from, offset: from.exits?.get(source) ?? from.breadth / 2 }] : [];
    for (let rank = from ? from.rank + 1 : 0; rank < (to ? to.rank : columns.length); rank++) {
      hop.path.push({ cell: laneAt(source, rank), offset: 0 });
    }
    if (to) hop.path.push({ cell: to, offset: to.entries?.get(source) ?? to.breadth / 2 });
    if (!from) entries.set(source, hop.path[0].cell);
    if (!to) exits.set(source, hop.path.at(-1).cell);
    // An arrow between ops pulls hardest, which keeps the main path straight.
    const weight = (source.ops ? 8 : 1) / Math.sqrt(hop.path.length);
    hop.path.slice(1).forEach((b, i) => {
      const a = hop.path[i];
      if (!b.cell.item && b.cell.before.length) return;
      a.cell.after.push({ other: b.cell, shift: b.offset - a.offset, weight, order });
      b.cell.before.push({ other: a.cell, shift: a.offset - b.offset, weight, order: 0 });
    });
  }
  straighten(columns);

  const all = columns.flat();
  const least = all.reduce((v, cell) => Math.min(v, cell.v), Infinity);
  for (const cell of all) cell.v += BORDER + (isAcross ? LABEL : 0) - least;
  const breadth = all.reduce((v, cell) => Math.max(v, cell.v + cell.breadth), 0) + BORDER;
  let u = isAcross ? 0 : LABEL;
  const labelled = new Set(
    links
      .filter((hop) => hop.edge.slope && hop.to === hop.edge.target)
      .map((hop) => cells.get(hop.to).rank),
  );
  columns.forEach((column, rank) => {
    const isBorder = rank === 1 || rank === columns.length - 1;
    if (rank) u += labelled.has(rank) ? (isAcross ? 68 : 50) : isBorder ? 18 : 32;
    const length = Math.max(0, ...column.map((cell) => cell.length));
    for (const cell of column)
      Object.assign(cell, { start: u, end: u + length, u: u + length - cell.length });
    u += length;
  });
  const crossings = (ports) => new Map([...ports].map(([source, cell]) => [source, cell.v]));
  return {
    cells,
    entries: crossings(entries),
    exits: crossings(exits),
    length: Math.max(u, label.length),
    breadth: Math.max(breadth, label.breadth),
  };
}

/** Each cell goes as late as its readers allow. The first and last columns are the borders. */
function inColumns(links, cells) {
  const readers = new Map([...cells.keys()].map((item) => [item, new Set()]));
  for (const { from, to } of links) if (from && to) readers.get(from).add(cells.get(to));
  for (const [item, cell] of [...cells].reverse()) {
    const depth = 1 + Math.max(0, ...[...readers.get(item)].map((reader) => reader.depth));
    Object.assign(cell, { depth, v: 0, before: [], after: [] });
  }
  const deepest = Math.max(...[...cells.values()].map((cell) => cell.depth));
  const columns = Array.from({ length: deepest + 2 }, () => []);
  for (const cell of cells.values()) columns[(cell.rank = deepest + 1 - cell.depth)].push(cell);
  return columns;
}

/** Sweep to and fro, moving each cell towards its neighbours in the column that was just placed. */
function straighten(columns) {
  const mean = (pulls, of) =>
    pulls.reduce((sum, pull) => sum + pull.weight * of(pull), 0) /
    pulls.reduce((sum, pull) => sum + pull.weight, 0);
  for (let sweep = 0; sweep < 7; sweep++) {
    const side = sweep % 2 ? "before" : "after";
    for (const column of sweep % 2 ? columns : [...columns].reverse()) {
      for (const cell of column) {
        const pulls = cell[side],
          weight = Math.max(0, ...pulls.map((pull) => pull.weight));
        const aim = (pull) => pull.other.v + pull.shift;
        cell.weight = weight ** 3 || 1e-6;
        cell.wanted = weight
          ? mean(
              pulls.filter((pull) => pull.weight === weight),
              aim,
            )
          : cell.v;
        cell.key =
          (weight ? mean(pulls, (pull) => aim(pull) + pull.order / 100) : cell.v) +
          cell.breadth / 2;
      }
      if (sweep < 5) column.sort((a, b) => a.key - b.key);
      spread(column);
    }
  }
}

/** The places nearest to those wanted at which no cells overlap: cells that collide move as one. */
function spread(column) {
  const blocks = [];
  let room = 0;
  column.forEach((cell, i) => {
    if (i) room += column[i - 1].breadth + (cell.item || column[i - 1].item ? APART : LANE);
    cell.room = room;
    let block = { cells: [cell], weight: cell.weight, v: cell.wanted - room };
    while (blocks.length && blocks.at(-1).v > block.v) {
      const last = blocks.pop(),
        weight = last.weight + block.weight;
      last.cells.push(...block.cells);
      block = {
        cells: last.cells,
        weight,
        v: (last.v * last.weight + block.v * block.weight) / weight,
      };
    }
    blocks.push(block);
  });
  for (const block of blocks) for (const cell of block.cells) cell.v = block.v + cell.room;
}

/** The straight stretches of a hop. The arrow curves from each to the next. */
function runsOf({ path, from, to }, level) {
  return path.map(({ cell, offset }, i) => ({
    from: level.u + (from && i === 0 ? cell.end : cell.start),
    to: level.u + (to && i === path.length - 1 ? cell.u : cell.end),
    v: level.v + cell.v + offset,
  }));
}
