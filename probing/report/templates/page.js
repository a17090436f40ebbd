const PAGE = 20; // rows at a time: the rest stay out of the document, which keeps it quick

// A cell is a text, or a number as [its value, its text, its interval].
const text = (cell) => (Array.isArray(cell) ? cell[1] : cell);
const natural = new Intl.Collator("en", { numeric: true }).compare;

function compare(a, b, direction) {
  if (!Array.isArray(a) && !Array.isArray(b)) return direction * natural(a, b);
  const [x, y] = [a, b].map((cell) => (Array.isArray(cell) ? cell[0] : null));
  return x === null || y === null ? (x === null) - (y === null) : direction * (x - y);
}

function tableRow(row) {
  const made = document.createElement("tr");
  row.forEach((cell, column) => {
    const element = made.appendChild(document.createElement(column ? "td" : "th"));
    element.textContent = text(cell);
    if (Array.isArray(cell)) Object.assign(element, { className: "n", title: cell[2] });
  });
  return made;
}

for (const listing of document.querySelectorAll(".listing")) {
  const find = (selector) => listing.querySelector(selector);
  const rows = JSON.parse(find("script").textContent);
  const words = new Map(rows.map((row) => [row, row.filter((cell) => !Array.isArray(cell)).join(" ").toLowerCase()]));
  const headings = [...listing.querySelectorAll("thead th")];
  const menus = new Map(); // by column
  let most = PAGE;

  function update() {
    const wanted = find("input").value.toLowerCase().split(/\s+/);
    const chosen = [...menus].filter(([, menu]) => menu.selectedIndex).map(([at, menu]) => [at, menu.value]);
    const kept = rows.filter(
      (row) => chosen.every(([at, value]) => row[at] === value) && wanted.every((word) => words.get(row).includes(word)),
    );
    find("tbody").replaceChildren(...kept.slice(0, most).map(tableRow));
    const [shown, all] = [Math.min(most, kept.length), kept.length].map((n) => n.toLocaleString("en"));
    find("output").value = `${shown} of ${all} rows.`;
    find(".more button").hidden = kept.length <= most;
  }

  headings.slice(0, Number(listing.dataset.filters)).forEach((heading, column) => {
    const options = [...new Set(rows.map((row) => row[column]))].sort(natural);
    if (options.length < 2) return;
    const menu = find("form").appendChild(document.createElement("select"));
    menu.ariaLabel = heading.textContent;
    menu.append(new Option(`any ${heading.textContent}`), ...options.map((name) => new Option(name, name)));
    menus.set(column, menu);
  });
  headings.forEach((heading, column) => {
    heading.onclick = () => {
      // Scores start with the highest; losses and names with the lowest.
      const highFirst = heading.matches(".n") && !heading.textContent.includes("loss");
      const down = heading.ariaSort ? heading.ariaSort === "ascending" : highFirst;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = down ? "descending" : "ascending";
      rows.sort((a, b) => compare(a[column], b[column], down ? -1 : 1));
      update();
    };
  });
  find("form").onsubmit = (event) => event.preventDefault();
  find("form").oninput = () => {
    most = PAGE;
    update();
  };
  find(".more button").onclick = () => {
    most *= 5;
    update();
  };
  update();
}

// Paper has no folds.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  folded.forEach((fold) => (fold.open = true));
});
addEventListener("afterprint", () => folded.forEach((fold) => (fold.open = false)));
