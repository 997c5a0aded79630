// main.js - shows the view that the route names, and handles the keys that work everywhere.
/* global html, notice, report, loadReport, currentRoute, functionsView, functionView,
   fileView, flameView, coverageView, layoutView, modulesView, analysisView, countedView,
   countedFileView */

// For each view: what draws it, and the tab that it belongs to.
const VIEWS = new Map([
  ["functions", [functionsView, "functions"]], ["function", [functionView, "functions"]],
  ["flame", [flameView, "flame"]], ["coverage", [coverageView, "coverage"]],
  ["file", [fileView, "coverage"]], ["layout", [layoutView, "layout"]],
  ["modules", [modulesView, "modules"]], ["analysis", [analysisView, "analysis"]],
  ["source", [countedView, "source"]], ["source-file", [countedFileView, "source"]],
]);

const reportLoaded = loadReport();
let latestRoute = null;

// The tab of a report that has only one, or null.
function onlyTab() {
  if (report.isAnalysis)
    return "analysis";
  return report.hasCounted && !report.modules.length ? "source" : null;
}

async function draw(route) {
  await reportLoaded;
  const only = onlyTab(), wanted = VIEWS.get(route.view) || VIEWS.get("functions");
  const [view, tab] = only && only !== wanted[1] ? VIEWS.get(only) : wanted;
  document.title = `${report.title} · hone`;
  document.getElementById("subject").textContent = report.title;
  for (const link of document.querySelectorAll("nav a")) {
    link.setAttribute("aria-current", link.hash === `#${tab}`);
    link.hidden = only ? link.hash !== `#${only}` : link.hash === "#source" && !report.hasCounted;
  }
  return report.modules.length || only ? view(route.settings)
    : notice("The profile has no modules.");
}

async function showRoute() {
  const route = latestRoute = currentRoute();
  document.querySelector("main").setAttribute("aria-busy", true);
  const children = await draw(route).catch(error => {
    console.error(error);
    return notice(`This view cannot be shown. ${error.message}`);
  });
  if (route !== latestRoute)
    return;
  const main = html("main", {"data-view": route.view}, children);
  document.querySelector("main").replaceWith(main);
  const first = main.querySelector("[data-focus], .list");
  if (first)
    first.focus({preventScroll: true});
  performance.mark("view shown");
}

function pressAnywhere(event) {
  const search = document.querySelector("input[type=search]");
  const list = document.querySelector(".list");
  if (event.key === "/" && search && event.target !== search) {
    search.select();
    search.focus();
  } else if (event.target === search && list && ["ArrowDown", "Enter"].includes(event.key)) {
    list.focus();
    list.dispatchEvent(new KeyboardEvent("keydown", {key: "Home"}));
  } else {
    return;
  }
  event.preventDefault();
}

function switchTheme() {
  const {style} = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

addEventListener("hashchange", showRoute);
addEventListener("keydown", pressAnywhere);
document.getElementById("theme").addEventListener("click", switchTheme);
showRoute();
