// @ts-check
// Filters, search and the theme. The page is whole without this script.
"use strict";

/** Opening more servers than this for a search would bury the ranking, and take long. */
const MAX_OPENED = 5;

/**
 * @param {ParentNode} parent
 * @param {string} selector
 * @returns {HTMLElement[]}
 */
function all(parent, selector) {
  return [...parent.querySelectorAll(selector)].filter((it) => it instanceof HTMLElement);
}

/** @type {WeakMap<Element, string>} */
const texts = new WeakMap();

/** @param {Element} element */
function textOf(element) {
  const text = texts.get(element) ?? (element.textContent ?? "").toLowerCase();
  texts.set(element, text);
  return text;
}

/** @param {HTMLFormElement} form */
function startFilters(form) {
  const servers = all(document, ".server").map((element) => ({
    element,
    name: all(element, ".headline").slice(0, 1).map(textOf).join(""),
    findings: all(element, ".finding"),
  }));
  const total = servers.reduce((sum, server) => sum + server.findings.length, 0);
  const severityCount = all(form, "[name=severity]").length;

  function apply() {
    const chosen = new FormData(form);
    const words = String(chosen.get("search")).toLowerCase().split(/\s+/).filter(Boolean);
    const severities = chosen.getAll("severity");
    const facets = ["evidence", "status", "family"].filter((name) => chosen.get(name));
    const isNarrowed = facets.length > 0 || severities.length < severityCount;
    const isFiltered = isNarrowed || words.length > 0;

    let shown = 0;
    for (const { element, name, findings } of servers) {
      const missing = words.filter((word) => !name.includes(word));
      for (const finding of findings) {
        finding.hidden = !(
          severities.includes(finding.dataset.severity ?? "") &&
          facets.every((facet) => finding.dataset[facet] === chosen.get(facet)) &&
          missing.every((word) => textOf(finding).includes(word))
        );
      }
      const matches = findings.filter((finding) => !finding.hidden).length;
      element.hidden = servers.length > 1 && matches === 0 && (isNarrowed || missing.length > 0);
      shown += matches;
    }

    const visible = servers.filter((server) => !server.element.hidden);
    if (isFiltered && visible.length <= MAX_OPENED) {
      visible.forEach((server) => server.element.setAttribute("open", ""));
    }
    const where = servers.length > 1 ? `, in ${visible.length} of ${servers.length} servers` : "";
    for (const output of all(form, "output")) {
      output.textContent = isFiltered ? `${shown} of ${total} findings${where}` : "";
    }
    all(document, "#nothing").forEach((note) => (note.hidden = visible.length > 0));
  }

  form.hidden = false;
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  // The fields get their first values back only after this event.
  form.addEventListener("reset", () => setTimeout(apply));
  document.addEventListener("keydown", (event) => {
    const [search] = all(form, "[name=search]");
    if (event.key === "/" && search && event.target !== search) {
      event.preventDefault();
      search.focus();
    }
  });
}

/**
 * The tables of hundreds of servers would take seconds to load, so each waits until it is opened.
 * Its text is the template's own, escaped markup: what a browser with scripts off reads at once.
 * @param {HTMLElement} server
 */
function buildTablesOnOpening(server) {
  server.addEventListener("toggle", () => {
    all(server, "noscript").forEach((tables) => (tables.outerHTML = tables.textContent ?? ""));
  });
}

/** @param {HTMLElement} button */
function startTheme(button) {
  const root = document.documentElement.dataset;
  button.hidden = false;
  button.addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.theme = (root.theme ?? system) === "dark" ? "light" : "dark";
  });
}

all(document, ".server").forEach(buildTablesOnOpening);
[...document.forms].forEach(startFilters);
all(document, "#theme").forEach(startTheme);
