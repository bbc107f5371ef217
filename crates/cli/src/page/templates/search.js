// Shows the tables that have every word of the search. `catalog.html?q=WORDS` begins with one.

const input = /** @type {HTMLInputElement} */ (document.getElementById("search"));
const found = /** @type {HTMLElement} */ (document.getElementById("found"));
const overview = document.getElementById("overview");
const links = /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".index a"));
const tables = [...document.querySelectorAll("section")].map((section, place) => ({
  section,
  link: links[place],
  parts: [...section.querySelectorAll(".sought")].map((part) => ({ part, text: (part.textContent ?? "").toLowerCase() })),
}));

/** @returns {void} */
function search() {
  const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const { section, link, parts } of tables) {
    section.hidden = link.hidden = !words.every((word) => parts.some(({ text }) => text.includes(word)));
    for (const { part, text } of parts) {
      part.classList.toggle("hit", words.some((word) => text.includes(word)));
    }
  }
  const shown = tables.filter(({ section }) => !section.hidden).length;
  found.textContent = words.length ? `${shown} of ${tables.length} tables` : `${tables.length} tables`;
  overview?.toggleAttribute("hidden", words.length > 0);
}

input.addEventListener("input", () => {
  search();
  scrollTo(0, 0);
});
// The lineage may lead to a table that the search hides.
addEventListener("hashchange", () => {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.hidden) {
    input.value = "";
    search();
    target.scrollIntoView();
  }
});
input.value = new URLSearchParams(location.search).get("q") ?? "";
search();
