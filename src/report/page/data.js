// data.js - reads the chunks that follow this script; html_chunks.h has their form. Each is decoded
// when a view first asks for it, which may be before the browser has read the rest of the file.
/* global baseName */
/* exported report, loadReport, loadChunk, loadFunctions, findFunction, loadFiles, costUnit,
   isSparse */

const report = {};
const loadedChunks = new Map();

// Resolves to null if the whole page has no such chunk.
function chunkElement(id) {
  return new Promise(resolve => {
    const observer = new MutationObserver(look);
    function look() {
      const element = document.getElementById(id);
      if (document.readyState === "loading" && !(element && element.nextSibling))
        return;
      observer.disconnect();
      resolve(element);
    }
    observer.observe(document.body, {childList: true});
    document.addEventListener("DOMContentLoaded", look);
    look();
  });
}

async function unpack(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++)
    bytes[i] = text.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return JSON.parse(await new Response(stream).text());
}

function recordsOf([heading, ...rows]) {
  const columns = heading.split(" ");
  return rows.map(row => {
    const record = {};
    columns.forEach((column, i) => record[column] = row[i]);
    return record;
  });
}

async function decodeChunk(id, prepare) {
  const element = await chunkElement(id);
  if (!element)
    return null;
  const chunk = {};
  for (const [name, table] of Object.entries(await unpack(element.textContent)))
    chunk[name] = recordsOf(table);
  prepare(chunk);
  return chunk;
}

// An object with an array of records for each table, or null. `prepare` sees it once.
function loadChunk(id, prepare = () => {}) {
  if (!loadedChunks.has(id))
    loadedChunks.set(id, decodeChunk(id, prepare));
  return loadedChunks.get(id);
}

// Modules of different modes count different things, so a share is of all those in one mode.
async function loadReport() {
  const summary = await loadChunk("summary");
  if (!summary)
    throw new Error("The file is cut short.");
  const {modules} = summary;
  const modes = [...new Set(modules.map(module => module.mode))];
  const totals = new Map(modules.map(module => [module.mode, module.total]));
  for (const module of modules) {
    module.name = baseName(module.path) + (modes.length > 1 ? ` (${module.mode})` : "");
    module.caveats = summary.caveats.filter(caveat => caveat.module === module.id);
  }
  Object.assign(report, summary.report[0], {modules, modes, totals});
  report.module = id => modules.find(module => String(module.id) === String(id));
}

// `part` is "ran" for the functions that were seen to run, and "rest" for all others.
async function loadFunctions(module, part) {
  const chunk = await loadChunk(`${part}-${module.id}`, ({functions}) =>
    functions.forEach(entry => Object.assign(entry, {module, ran: part === "ran"})));
  return chunk ? chunk.functions : [];
}

async function findFunction(module, address) {
  const isWanted = entry => entry.address === address;
  return (await loadFunctions(module, "ran")).find(isWanted) ||
    (await loadFunctions(module, "rest")).find(isWanted);
}

// The module's source files, by their numbers.
async function loadFiles(module) {
  const chunk = await loadChunk(`files-${module.id}`, ({files}) =>
    files.forEach(file => file.module = module));
  return chunk ? chunk.files : [];
}

const costUnit = mode => mode === "sample" ? "sample" : "instruction";
const isSparse = mode => mode === "sample" || mode === "burst";
