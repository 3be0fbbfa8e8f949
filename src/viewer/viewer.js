// Every link and form works without this. It only saves reloads, and adds keys.

async function load(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

const rows = () => [...document.querySelectorAll(".graph li > a")];
let wanted = document.querySelector(".selected > a");
let latest;

function mark(row) {
  // Only one row is a tab stop, so that Tab leads on to the panel.
  for (const other of rows()) {
    other.tabIndex = other === row ? 0 : -1;
    other.ariaCurrent = other === row && row.parentElement.matches(".selected") ? "step" : null;
  }
}

// Shows the selection that an address has, without moving the rows. It fails if the address has other rows.
async function show(address) {
  latest = address;
  const page = await load(address);
  if (latest !== address) return false;
  for (const { parentElement: item } of rows()) item.className = page.getElementById(item.id).className;
  for (const part of ["#panel", ".pager"]) {
    const fresh = page.querySelectorAll(part);
    document.querySelectorAll(part).forEach((old, n) => old.replaceWith(fresh[n]));
  }
  document.querySelector(".graph").className = page.querySelector(".graph").className;
  wanted = document.querySelector(".selected > a") ?? wanted;
  mark(wanted ?? rows()[0]);
  return true;
}

async function select(link) {
  if (link.matches(".graph a")) wanted = link;
  const address = link.href.split("#")[0];
  wanted?.focus({ preventScroll: link !== wanted });
  if (await show(address)) history.pushState(null, "", address);
}

async function unfold(link) {
  link.closest(".cut").replaceWith(...(await load(link.href)).querySelector("#value").childNodes);
}

// A search looks at so much of the log at a time. It goes on until it has filled a screen.
async function searchOn() {
  const found = document.querySelector("#found");
  for (let older; found.rows.length < 50 && (older = document.querySelector("#older a")); ) {
    const page = await load(older.href);
    found.append(...page.querySelector("#found").rows);
    document.querySelector("#older").replaceWith(page.querySelector("#older"));
  }
  document.querySelector("#nothing").hidden = found.rows.length > 0;
}

addEventListener("click", (event) => {
  const link = event.target.closest(".graph li > a, a.close, a.more");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  (link.matches(".more") ? unfold : select)(link).catch(() => location.assign(link.href));
});

addEventListener("keydown", (event) => {
  if (event.target.closest("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const arrows = event.target.closest(".graph") ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const move = { j: 1, k: -1, ...arrows }[event.key];
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector("[role=search] input")?.focus();
  } else if (move) {
    event.preventDefault();
    const all = rows();
    const beyond = wanted && document.querySelector(`.pager [rel=${move > 0 ? "next" : "prev"}]`);
    (all[all.indexOf(wanted) + move] ?? beyond)?.click();
  }
});

addEventListener("popstate", async () => {
  if (rows().length > 0) await show(location.href).catch(() => location.reload());
});
mark(wanted ?? rows()[0]);
for (const part of [".selected, #first", "mark"]) document.querySelector(part)?.scrollIntoView({ block: "nearest" });
if (document.querySelector("#found")) searchOn();
