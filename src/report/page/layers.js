// layers.js - draws a directed graph in layers, after Sugiyama: turn the edges that close cycles,
// rank the nodes, break long edges at each layer, order the layers for few crossings, and place the
// nodes so that long and heavy edges run straight. Long edges to one node share their way, which
// keeps the many exits of an interpreter from filling the picture.
/* global groupBy, largest, sum */
/* exported layOut */

const NODE_GAP = 26, LANE_GAP = 12, MARGIN = 30, LEAST_LAYER_GAP = 40, MOST_LAYER_GAP = 100;
const ORDER_SWEEPS = 8, PLACE_SWEEPS = 24;

// Marks back edges, and returns the nodes so that all other edges lead forwards. Heavy edges are
// followed first, so a loop's header is where the hot path enters it.
function searchDepthFirst(nodes, edges) {
  const exits = groupBy([...edges].sort((a, b) => b.weight - a.weight), edge => edge.from);
  const isOpen = new Map(), finished = [], stack = [];
  const enter = node => {
    node.position = isOpen.size;
    isOpen.set(node, true);
    stack.push({node, rest: (exits.get(node) || []).values()});
  };
  for (const root of nodes) {
    if (!isOpen.has(root))
      enter(root);
    while (stack.length) {
      const {node, rest} = stack[stack.length - 1], edge = rest.next().value;
      if (!edge) {
        isOpen.set(node, false);
        finished.push(stack.pop().node);
      } else if (!(edge.isBack = isOpen.get(edge.to) === true) && !isOpen.has(edge.to)) {
        enter(edge.to);
      }
    }
  }
  return finished.reverse();
}

function rankNodes(ordered, edges) {
  const arrivals = groupBy(edges.filter(edge => !edge.isBack), edge => edge.to);
  for (const node of ordered)
    node.rank = largest(arrivals.get(node) || [], edge => edge.from.rank + 1);
}

// Gives each edge its `stops` from top to bottom: its ends, and a lane in each layer between.
function buildLayers(nodes, edges) {
  const layers = Array.from({length: largest(nodes, node => node.rank) + 1}, () => []);
  const add = stop => {
    layers[stop.rank].push(Object.assign(stop, {above: new Map(), below: new Map()}));
    return stop;
  };
  nodes.forEach(add);
  for (const bundle of groupBy(edges, edge => edge.to).values()) {
    const lanes = new Map();
    for (const edge of bundle) {
      const [top, bottom] = edge.isBack ? [edge.to, edge.from] : [edge.from, edge.to];
      edge.stops = [top];
      for (let rank = top.rank + 1; rank < bottom.rank; rank++) {
        if (!lanes.has(rank))
          lanes.set(rank, add({rank, width: 0, height: 0, position: bottom.position + 0.5}));
        edge.stops.push(lanes.get(rank));
      }
      edge.stops.push(bottom);
      edge.stops.slice(1).forEach((lower, i) => {
        const upper = edge.stops[i], weight = (upper.below.get(lower) || 0) + edge.weight;
        upper.below.set(lower, weight);
        lower.above.set(upper, weight);
      });
    }
  }
  return layers;
}

function sortLayer(layer, keyOf) {
  layer.forEach(stop => stop.key = keyOf(stop));
  layer.sort((a, b) => a.key - b.key).forEach((stop, position) => stop.position = position);
}

// Counts inversions with a Fenwick tree.
function crossingsBelow(layer, lowerCount) {
  const tree = new Uint32Array(lowerCount + 1);
  let crossings = 0, seen = 0;
  for (const stop of layer)
    for (const end of [...stop.below.keys()].map(lower => lower.position).sort((a, b) => a - b)) {
      crossings += seen++;
      for (let i = end + 1; i > 0; i -= i & -i)
        crossings -= tree[i];
      for (let i = end + 1; i <= lowerCount; i += i & -i)
        tree[i]++;
    }
  return crossings;
}

// Sorts by the mean position of the neighbours on one side. A stop with none keeps its place.
function sortByNeighbours(layer, side) {
  const tied = layer.filter(stop => stop[side].size);
  sortLayer(tied, stop => sum([...stop[side].keys()], other => other.position) / stop[side].size);
  let next = 0;
  layer.forEach((stop, i) => layer[i] = stop[side].size ? tied[next++] : stop);
  layer.forEach((stop, position) => stop.position = position);
}

function orderLayers(layers) {
  const stops = layers.flat();
  let best = null, fewest = Infinity;
  layers.forEach(layer => sortLayer(layer, stop => stop.position));
  for (let sweep = 0; sweep < ORDER_SWEEPS && fewest; sweep++) {
    for (const layer of sweep % 2 ? [...layers].reverse() : layers)
      sortByNeighbours(layer, sweep % 2 ? "below" : "above");
    const crossings = layers.slice(1).reduce((total, lower, i) =>
      total + crossingsBelow(layers[i], lower.length), 0);
    if (crossings < fewest)
      [best, fewest] = [stops.map(stop => stop.position), crossings];
  }
  stops.forEach((stop, i) => stop.position = best[i]);
  layers.forEach(layer => sortLayer(layer, stop => stop.position));
}

// Joins stops into upright columns: lanes first, then along heavy edges. No two joins cross.
function joinColumns(layers) {
  const columns = [];
  for (const layer of layers) {
    const joins = [];
    const candidates = layer.flatMap(lower => [...lower.above].map(([upper, weight]) =>
      ({upper, lower, weight, isLane: !upper.width && !lower.width})));
    for (const join of candidates.sort((a, b) => b.isLane - a.isLane || b.weight - a.weight))
      if (joins.every(({upper, lower}) =>
        (upper.position - join.upper.position) * (lower.position - join.lower.position) > 0))
        joins.push(join);
    layer.forEach(stop => stop.column = null);
    joins.forEach(({upper, lower}) => lower.column = upper.column);
    for (const stop of layer.filter(each => !each.column))
      columns.push(stop.column = {left: [], right: [], pulls: [], x: 0});
  }
  return columns;
}

// Notes which columns each must keep clear of, and which pull at it.
function relateColumns(layers) {
  for (const layer of layers)
    layer.forEach((stop, i) => {
      const {column} = stop, before = layer[i - 1];
      if (before) {
        const room = (before.width + stop.width) / 2 +
          (before.width || stop.width ? NODE_GAP : LANE_GAP);
        column.left.push({other: before.column, room});
        before.column.right.push({other: column, room});
      }
      for (const [{column: other}, weight] of [...stop.above, ...stop.below])
        if (other !== column)
          column.pulls.push({other, force: 1 + Math.log10(1 + weight)});
    });
}

function leftToRight(columns) {
  const waiting = new Map(columns.map(column => [column, column.left.length]));
  const ordered = columns.filter(column => !column.left.length);
  for (const column of ordered)
    for (const {other} of column.right)
      if (waiting.set(other, waiting.get(other) - 1).get(other) === 0)
        ordered.push(other);
  return ordered;
}

// Starts midway between the packings to the left and to the right, then lets each column give way.
function placeColumns(columns) {
  const ordered = leftToRight(columns), reversed = [...ordered].reverse();
  for (const column of ordered)
    column.fromLeft = largest(column.left, ({other, room}) => other.fromLeft + room);
  for (const column of reversed) {
    column.fromRight = largest(column.right, ({other, room}) => other.fromRight + room);
    column.x = (column.fromLeft - column.fromRight) / 2;
  }
  for (let sweep = 0; sweep < PLACE_SWEEPS; sweep++)
    for (const column of (sweep % 2 ? ordered : reversed).filter(each => each.pulls.length)) {
      const wanted = sum(column.pulls, ({other, force}) => other.x * force) /
        sum(column.pulls, ({force}) => force);
      const clear = column.left.reduce((x, {other, room}) => Math.max(x, other.x + room), wanted);
      column.x = column.right.reduce((x, {other, room}) => Math.min(x, other.x - room), clear);
    }
}

// Edges that run far sideways get more height to do it in.
function placeStops(layers) {
  const stops = layers.flat();
  const left = stops.reduce((x, stop) => Math.min(x, stop.column.x - stop.width / 2), Infinity);
  stops.forEach(stop => stop.x = Math.round(stop.column.x - left + MARGIN));
  let y = MARGIN;
  for (const layer of layers) {
    const floor = y + largest(layer, stop => stop.height);
    const reach = largest(layer, stop =>
      largest([...stop.below.keys()], lower => Math.abs(lower.x - stop.x)));
    layer.forEach(stop => Object.assign(stop, {y, floor}));
    y = floor + Math.round(Math.min(MOST_LAYER_GAP, LEAST_LAYER_GAP + reach / 24));
  }
  return {width: largest(stops, stop => stop.x + stop.width / 2) + 2 * MARGIN, height: y};
}

// Spreads a node's edges along its side, in the order of where they lead.
function portsOf(stop, side) {
  const others = [...stop[side].keys()].sort((a, b) => a.x - b.x);
  const step = Math.min(28, 0.8 * stop.width / others.length);
  return new Map(others.map((other, i) =>
    [other, Math.round(stop.x + (i - (others.length - 1) / 2) * step)]));
}

// A path from top to bottom. It bends only between layers, so it never crosses a node.
function route(edge) {
  const [top] = edge.stops, aside = edge.isBack ? 9 : 0;
  const portOf = (stop, side, other) => stop[side].get(other) + (stop.width && aside);
  let path = `M${portOf(top, "exits", edge.stops[1])} ${top.y + top.height}`;
  edge.stops.slice(1).forEach((lower, i) => {
    const upper = edge.stops[i], middle = (upper.floor + lower.y) / 2;
    const high = portOf(upper, "exits", lower), low = portOf(lower, "entries", upper);
    path += high === low ? `V${lower.y}` : `V${upper.floor + 6}` +
      `C${high} ${middle} ${low} ${middle} ${low} ${lower.y - 8}V${lower.y}`;
    if (!lower.width)
      path += `V${lower.floor}`;
  });
  edge.path = path;
  const {from, stops} = edge;
  edge.start = edge.isBack ? {x: portOf(from, "entries", stops[stops.length - 2]), y: from.y - 16}
    : {x: portOf(from, "exits", stops[1]), y: from.y + from.height};
}

function routeLoop(edge) {
  const {x, y, width, height} = edge.from;
  edge.path = `M${x + width / 2} ${y + height / 2 - 10}h8c16 0 16 20 0 20h-8`;
  edge.start = {x: x + width / 2 + 18, y: y + height / 2 - 7};
}

// Nodes have a `width` and a `height`, and the first is the entry; each gets the `x` of its middle
// and the `y` of its top. Edges have `from`, `to` and `weight`; each gets `isBack`, a `start`
// for its label, and an SVG `path`, which a back edge follows in reverse. Returns the whole size.
function layOut(nodes, edges) {
  rankNodes(searchDepthFirst(nodes, edges), edges);
  const between = edges.filter(edge => edge.from !== edge.to);
  const layers = buildLayers(nodes, between);
  orderLayers(layers);
  const columns = joinColumns(layers);
  relateColumns(layers);
  placeColumns(columns);
  const size = placeStops(layers);
  for (const stop of layers.flat())
    Object.assign(stop, {entries: portsOf(stop, "above"), exits: portsOf(stop, "below")});
  edges.forEach(edge => edge.from === edge.to ? routeLoop(edge) : route(edge));
  return size;
}
