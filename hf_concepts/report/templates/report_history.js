// The address is "#place?filters", and holds every control. Beside it, each step of the history keeps
// the rows that were shown, the scroll and the focus.
const fields = all("form [name]");
const initial = (field) => (field.name === "sort" ? field.options[0].value : "");
const parsed = (hash) => [hash.slice(1).split("?")[0], new URLSearchParams(hash.split("?").slice(1).join("?"))];
const filtersNow = () =>
  new URLSearchParams(fields.filter((field) => field.value !== initial(field)).map((field) => [field.name, field.value]));
const FOCUSABLE = "a, button, summary, tr, [tabindex]";
let changedIn = null; // a run of keys in one control makes one step

// Sets the controls, and returns the filters that none of them can take. A list takes a value, or its words.
function restore(filters, rows) {
  const unknown = new URLSearchParams(filters);
  for (const field of fields) {
    const given = filters.get(field.name) || initial(field);
    const options = field.options && [...field.options];
    const option = options?.find((each) => each.value === given) ?? options?.find((each) => each.text === given);
    const known = options ? option : field.name !== "dot" || !given || isDot(given);
    field.value = known ? option?.value ?? given : initial(field);
    if (known) unknown.delete(field.name);
  }
  drawCards();
  drawTexts(rows);
  drawDot();
  return [...unknown].map((pair) => pair.join("="));
}

function remember(address = location.href, focused = document.activeElement) {
  const holder = focused.closest("[id]");
  const focus = holder && [holder.id, all(FOCUSABLE, holder).indexOf(focused)];
  history.replaceState({ rows: byId("rows")?.children.length, scroll: scrollY, focus }, "", address);
}

function record(place) {
  const filters = String(filtersNow());
  remember(`#${place}${filters && "?"}${filters}`);
}

// Begins a step. It is called before anything changes, so that Back finds the page as it was.
function step(focused) {
  remember(undefined, focused);
  history.pushState(null, "");
  changedIn = null;
  byId("unknown").hidden = true;
}

function focusOn(node) {
  if (node.tabIndex < 0) node.tabIndex = -1;
  node.focus({ preventScroll: true });
}

const outline = (place) => cards.forEach((card) => card.node.classList.toggle("current", card.node.id === place));

function visit(place) {
  const node = byId(place);
  if (node.matches(".card[hidden]")) {
    byId("search").value = byId("class").value = "";
    drawCards();
  }
  node.closest("details")?.setAttribute("open", "");
  outline(place);
  node.scrollIntoView();
  if (place === "map") showChosen();
  focusOn(node);
  record(place);
}

function arrive() {
  const [[place, filters], left] = [parsed(location.hash), history.state];
  const unknown = [...restore(filters, left?.rows), ...(place && !byId(place) ? [place] : [])];
  changedIn = null;
  byId("unknown").hidden = !unknown.length;
  byId("unknown").textContent = `This page has no ${unknown.map((words) => `“${words}”`).join(" or ")}, so that part of the link is ignored.`;
  if (!left) return byId(place) && visit(place);
  const holder = left.focus && byId(left.focus[0]);
  if (holder) focusOn(all(FOCUSABLE, holder)[left.focus[1]] ?? holder);
  else document.activeElement.blur();
  outline(place);
  scrollTo(0, left.scroll);
}

// A link's filters replace all those of their own section.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  const href = link?.getAttribute("href");
  if (!href?.startsWith("#") || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const [[place, given], filters] = [parsed(href), filtersNow()];
  step(link);
  for (const name of given.keys()) for (const field of all("[name]", byId(name).form)) filters.delete(field.name);
  for (const [name, value] of given) filters.set(name, value);
  if (String(given)) restore(filters);
  visit(place);
});

for (const form of all("form")) {
  const [section, results] = [form.closest("section"), form.nextElementSibling];
  let byArrow = false;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("keydown", (event) => (byArrow = /^(Arrow|Page|Home|End)/.test(event.key) && event.target.matches("select")));
  form.addEventListener("pointerdown", () => (byArrow = false));
  form.addEventListener("input", ({ target }) => {
    const scrolled = section.getBoundingClientRect().top < 0 && results.getBoundingClientRect().top < 0;
    const byKey = byArrow || target.type === "search";
    if (!byKey || changedIn !== target) step();
    [changedIn, byArrow] = [byKey ? target : null, false];
    (section.id === "concepts" ? drawCards : drawTexts)();
    if (scrolled) results.scrollIntoView();
    record(section.id);
  });
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  event.preventDefault();
  const inTexts = byId("find") && byId("texts").getBoundingClientRect().top < innerHeight / 2;
  byId(inTexts ? "find" : "search").focus();
});

// Back, Forward and a reload give no warning, so the step is kept up to date. Browsers limit how often.
let pending;
for (const name of ["scroll", "focusin"]) {
  addEventListener(name, () => {
    clearTimeout(pending);
    pending = setTimeout(remember, 200);
  });
}

history.scrollRestoration = "manual";
addEventListener("popstate", arrive);
for (const link of all("a[data-filter]")) link.href = `${link.getAttribute("href")}?${link.dataset.filter}`;
for (const node of all(".scripted")) node.hidden = false;
arrive();
