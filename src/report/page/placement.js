// placement.js - the view of where hot code lies, before and after optimization. Each cell of a map
// is the same number of bytes, and all maps share one scale of heat.
/* global html, svg, menu, notice, figure, grouped, percent, byteSize, shareOf, sum, largest,
   groupBy, abbreviate, heatClass, heatLegend, report, loadChunk, loadFunctions, linkTo,
   functionAddress, plainTable */
/* exported layoutView */

const CELL_PITCH = 10, MAP_HEAT_STEP = 4;
const GRAIN_NAMES = new Map([[64, "cache lines"], [4096, "pages"], [2 ** 21, "huge pages"]]);

function drawRegion(region, {cells, functions, module, most, regions, columns, cellBytes, status}) {
  const own = new Map(cells.filter(cell => cell.region === region.id).map(c => [c.index, c]));
  const total = sum(cells, cell => regions[cell.region].isAfter === region.isAfter ? cell.cost : 0);
  const rows = Math.ceil(region.cells / columns), side = CELL_PITCH - 1;
  const square = index => `M${index % columns * CELL_PITCH} ` +
    `${Math.floor(index / columns) * CELL_PITCH}h${side}v${side}h-${side}z`;
  const shades = groupBy(Array(region.cells).keys(),
    index => heatClass(own.has(index) && own.get(index).cost, most, MAP_HEAT_STEP));
  const cellUnder = ({currentTarget, clientX, clientY}) => {
    const {left, top, width} = currentTarget.getBoundingClientRect(), pitch = width / columns;
    return own.get(Math.floor((clientY - top) / pitch) * columns +
      Math.floor((clientX - left) / pitch));
  };
  const describe = cell => `${cell.address}, ${byteSize(cellBytes)}: ` +
    `${percent(shareOf(cell.cost, total), 2)} of the execution, hottest in ` +
    abbreviate(functions.get(cell.function) || cell.function, 120);
  const share = shareOf(sum([...own.values()], cell => cell.cost), total);
  return [html("h3", {}, region.isNew ? "New code" : "Original code", html("span.dim", {},
    ` ${byteSize(region.bytes)} at ${region.address}, ${percent(share)} of the execution`)),
  svg("svg", {class: "map", viewBox: `0 0 ${columns * CELL_PITCH} ${rows * CELL_PITCH}`,
    onmousemove: event => status.textContent = cellUnder(event) ? describe(cellUnder(event)) : "",
    onclick: event => cellUnder(event) &&
      location.assign(functionAddress(module, cellUnder(event).function)),
  }, [...shades].map(([shade, indexes]) =>
    svg("path", {class: shade, d: indexes.map(square).join("")})))];
}

function change({before, after}) {
  return after === null ? grouped(before) : `${grouped(before)} → ${grouped(after)}`;
}

function footprintTable(footprints) {
  const byGrain = groupBy(footprints, footprint => footprint.grain);
  const shares = [...new Set(footprints.map(footprint => footprint.percent))];
  return plainTable(["The fewest that hold", ...shares.map(share => `${share}% of the execution`)],
    [...byGrain].map(([grain, row]) =>
      [`${GRAIN_NAMES.get(grain)} of ${byteSize(grain)}`, ...row.map(change)]));
}

function originText({file, problem}) {
  if (file)
    return `After: as laid out in ${file}.`;
  return !problem
    ? "After: as hone optimize would lay it out from this profile. For a file, use --optimized."
    : `There is no layout after optimization: ${problem}.`;
}

async function layoutView(settings) {
  const modules = report.modules.filter(each => each.hasLayout);
  const module = modules.find(each => each === report.module(settings.get("module"))) || modules[0];
  if (!module)
    return notice("No module has counts that can be placed. Samples need their binary for that.");
  const {layout: [layout], regions, cells, footprints} = await loadChunk(`layout-${module.id}`);
  const status = html("div.status", {role: "status"}, "Point at a cell, or click it.");
  const drawing = {cells, regions, module, status, cellBytes: layout.cellBytes,
    functions: new Map((await loadFunctions(module, "ran")).map(each => [each.address, each.name])),
    most: largest(cells, cell => cell.cost),
    columns: largest(regions, region => region.cells) > 1024 ? 128 : 64};
  const side = (title, isAfter) => html("section", {}, html("h2", {}, title), regions
    .filter(region => region.isAfter === isAfter).map(region => drawRegion(region, drawing)));
  return [
    html("div.figures", {}, footprints.filter(each => each.percent === 99 && each.grain <= 4096)
      .map(each =>
        figure(change(each), `${GRAIN_NAMES.get(each.grain)} hold 99% of the execution`))),
    html("div.tools", {}, menu("Module", modules.map(each => [each.id, each.name]), module.id,
      id => location.assign(linkTo("layout", {module: id}))),
    html("span.origin", {}, originText(layout)),
    html("span.tally", {}, `A cell is ${byteSize(layout.cellBytes)}`), heatLegend(MAP_HEAT_STEP)),
    html("div.page", {}, footprintTable(footprints),
      module.mode === "sample" && notice("The counts are inferred from the samples."),
      html("div.sides", {}, side("Before", false), !layout.problem && side("After", true))),
    status];
}
