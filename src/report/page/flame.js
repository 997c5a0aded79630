// flame.js - the sampled call stacks as a flame graph, with the outermost frames on top.
/* global html, notice, searchBox, button, counted, percent, shareOf, abbreviate, matcher, report,
   loadChunk, linkTo, remember, functionAddress, whenSized, largest */
/* exported flameView */

const FRAME_HEIGHT = 19, NARROWEST_FRAME = 1 / 1500, MOST_FRAMES = 20000, TRUNK_SHOWN = 6;
const MODULE_HUES = [28, 205, 130, 280, 55, 340, 170];

// A node's `host` is the nearest node above it that was not inlined.
function linkStacks(stacks) {
  const {frames, nodes} = stacks;
  const root = {id: null, frame: {name: "all"}, own: 0, total: 0, children: []};
  frames.forEach(frame => frame.module = report.module(frame.module));
  nodes.forEach((node, id) => {
    const parent = nodes[node.parent] || root;
    Object.assign(node, {id, parent, frame: frames[node.frame], total: node.own, children: [],
      host: parent.frame.isInlined ? parent.host : parent});
    parent.children.push(node);
  });
  [...nodes].reverse().forEach(node => node.parent.total += node.total);
  stacks.root = root;
}

// The zoomed node and its callers take the whole width.
function frameBoxes(zoomed) {
  const path = [];
  for (let node = zoomed; node; node = node.parent)
    path.push(node);
  const boxes = path.reverse().map((node, depth) => ({node, depth, left: 0, width: 1}));
  for (let i = boxes.length - 1; i < boxes.length && boxes.length < MOST_FRAMES; i++) {
    let {left} = boxes[i];
    for (const node of boxes[i].node.children.sort((a, b) => b.total - a.total)) {
      const width = shareOf(node.total, zoomed.total);
      if (width >= NARROWEST_FRAME)
        boxes.push({node, depth: boxes[i].depth + 1, left, width});
      left += width;
    }
  }
  return boxes;
}

// How far down nearly all samples share one stack, which says little.
const trunkDepth = boxes => largest(boxes, box => box.width > 0.95 ? box.depth : 0);

// The hue tells the module, and the name varies it a little so that neighbours differ.
function frameStyle({node: {frame}, depth, left, width}) {
  const hash = [...frame.name.slice(0, 64)].reduce((h, c) => (h * 31 + c.charCodeAt(0)) % 997, 0);
  const place = report.modules.indexOf(frame.module);
  return {left: `${100 * left}%`, width: `${100 * width}%`, top: `${depth * FRAME_HEIGHT}px`,
    "--hue": place < 0 ? 0 : MODULE_HUES[place % MODULE_HUES.length] + hash % 24 - 12,
    "--colour": place < 0 ? 0 : 1};
}

function describeNode({frame, total, own}, root) {
  return `${frame.name}${frame.isInlined ? " (inlined)" : ""}` +
    `${frame.module ? ` in ${frame.module.name}` : ""}: ${counted(total, "sample")} ` +
    `(${percent(shareOf(total, root.total))}), ${counted(own, "sample")} of its own`;
}

// Samples with a matching frame anywhere on the stack, each once.
function matchingSamples(root, isMatch) {
  let total = 0;
  for (const stack = [...root.children]; stack.length;) {
    const node = stack.pop();
    if (isMatch(node.frame))
      total += node.total;
    else
      node.children.forEach(child => stack.push(child));
  }
  return total;
}

async function flameView(settings) {
  if (!report.hasStacks)
    return notice("This profile has no call stacks. Record them with hone record --mode sample.");
  const {root, nodes, frames} = await loadChunk("stacks", linkStacks);
  const zoomed = settings.has("zoom") && nodes[Number(settings.get("zoom"))] || root;
  const status = html("div.status", {role: "status"}, describeNode(zoomed, root));
  const tally = html("span.tally"), boxes = frameBoxes(zoomed);
  let query = settings.get("q");
  const zoomTo = node => location.assign(linkTo("flame", {zoom: node.id, q: query}));
  const elements = boxes.map(box => {
    const {node} = box, describe = () => status.textContent = describeNode(node, root);
    return html("button.frame", {type: "button", class: node.frame.isInlined ? "inlined" : null,
      style: frameStyle(box), title: describeNode(node, root), onclick: () => zoomTo(node),
      onmouseenter: describe, onfocus: describe, "data-focus": node === zoomed && node !== root,
    }, box.width > 0.01 && abbreviate(node.frame.name, 200 * box.width));
  });

  function search() {
    const matches = matcher(query);
    const found = new Set(query ? frames.filter(frame => matches(frame.name)) : []);
    boxes.forEach(({node}, i) => elements[i].classList.toggle("found", found.has(node.frame)));
    const share = shareOf(matchingSamples(root, frame => found.has(frame)), root.total);
    tally.textContent = query ? `${percent(share)} of the samples match` : "Click a frame to zoom";
  }

  search();
  const {frame} = zoomed.frame.isInlined ? zoomed.host : zoomed;
  const height = `${(boxes[boxes.length - 1].depth + 1) * FRAME_HEIGHT}px`;
  const page = html("div.page", {}, html("div.flame", {style: {height}}, elements));
  whenSized(page, () => page.scrollTop = (trunkDepth(boxes) - TRUNK_SHOWN) * FRAME_HEIGHT);
  const onSearch = q => {
    remember({q: query = q});
    search();
  };
  return [html("div.tools", {}, searchBox("Search frames", query, onSearch),
    zoomed !== root && button("Reset zoom", null, () => zoomTo(root)),
    frame.module && frame.address && html("a.name",
      {href: functionAddress(frame.module, frame.address)}, `Open ${abbreviate(frame.name, 60)}`),
    tally), page, status];
}
