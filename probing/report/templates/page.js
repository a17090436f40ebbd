const PAGE = 20; // rows at a time: the rest stay out of the document, which keeps it quick
const PRINTED = 200; // rows on paper, unless more are shown: thousands would take 100 sheets

// A cell is a text, or a number as [its value, its text, its interval].
const isText = (cell) => !Array.isArray(cell);
const isNumber = (word) => typeof word === "number";
const natural = new Intl.Collator("en", { numeric: true }).compare;
const counted = (amount) => amount.toLocaleString("en");

// Split a text into words, of which "24,000", "3e-05" and "unlimited" become numbers.
const split = new Map(); // most texts are in many rows
function wordsOf(text) {
  if (!split.has(text)) {
    const words = text.toLowerCase().replace(/(\d),(?=\d{3}\b)/g, "$1").split(/[\s,;()]+/).filter(Boolean);
    const read = (word) => (/^-?(\d+\.?\d*|\.\d+)(e[-+]\d+)?$/.test(word) ? Number(word) : word);
    split.set(text, words.map((word) => (word === "unlimited" ? Infinity : read(word))));
  }
  return split.get(text);
}

function compareTexts(a, b) {
  const [these, those] = [wordsOf(a), wordsOf(b)];
  for (let at = 0; at < Math.min(these.length, those.length); at++) {
    const [x, y] = [these[at], those[at]];
    if (x === y) continue;
    if (isNumber(x) && isNumber(y)) return x - y;
    return isNumber(y) - isNumber(x) || natural(x, y);
  }
  return these.length - those.length;
}

function compare(a, b, direction) {
  if (isText(a) && isText(b)) return direction * compareTexts(a, b);
  const [x, y] = [a, b].map((cell) => (isText(cell) ? null : cell[0]));
  return x === null || y === null ? (x === null) - (y === null) : direction * (x - y);
}

// A number must match whole. Other words may match in part, though "1x4" is no part of "1x40".
function matches(word, wanted) {
  if (word === undefined || word === wanted) return word === wanted;
  if (isNumber(wanted) || isNumber(word)) return word === Infinity && "unlimited".startsWith(wanted);
  const at = word.indexOf(wanted);
  return at >= 0 && !(/\d$/.test(wanted) && /\d/.test(word.charAt(at + wanted.length)));
}

// Return a test of a row's texts. The query's words may come in any order, but a number stays with
// the word that names it in the table: "layer 6" is not met by layer 12 with 6 steps.
function filterFor(query, naming) {
  const phrases = [];
  wordsOf(query).forEach((word, at, words) => {
    if (isNumber(word) && naming.has(words[at - 1])) phrases.at(-1).push(word);
    else phrases.push([word]);
  });
  const holds = (words, phrase) => words.some((_, at) => phrase.every((word, n) => matches(words[at + n], word)));
  return (texts) => phrases.every((phrase) => texts.some((text) => holds(wordsOf(text), phrase)));
}

function tableRow(row) {
  const made = document.createElement("tr");
  row.forEach((cell, column) => {
    const element = made.appendChild(document.createElement(column ? "td" : "th"));
    if (isText(cell)) return element.append(cell);
    element.className = "n";
    element.append(cell[1]);
    if (cell[2]) element.append(" ", Object.assign(document.createElement("small"), { textContent: cell[2] }));
  });
  return made;
}

function setUpListing(listing, place) {
  const find = (selector) => listing.querySelector(selector);
  const rows = JSON.parse(find("script").textContent);
  const textsOf = (row) => [...row.filter(isText), listing.dataset.shared];
  const naming = new Set( // the words that a number follows, such as "layer" and "lr"
    [...new Set(rows.flatMap(textsOf))]
      .flatMap((text) => wordsOf(text).filter((word, at, words) => !isNumber(word) && isNumber(words[at + 1]))),
  );
  const headings = [...listing.querySelectorAll("thead th")];
  const search = find("input");
  const menus = new Map(); // by column
  let most = PAGE;
  let order = null; // as [the column, whether it descends]

  function show(printing = false) {
    const chosen = [...menus].filter(([, menu]) => menu.selectedIndex).map(([at, menu]) => [at, menu.value]);
    const wanted = filterFor(search.value, naming);
    const kept = rows.filter((row) => chosen.every(([at, value]) => row[at] === value) && wanted(textsOf(row)));
    const shown = kept.slice(0, printing ? Math.max(most, PRINTED) : most);
    find("tbody").replaceChildren(...shown.map(tableRow));
    find(".more button").hidden = shown.length === kept.length;

    const said = [`${counted(shown.length)} of ${counted(kept.length)} rows.`];
    const filters = [search.value.trim(), ...chosen.map(([, value]) => value)].filter(Boolean);
    if (printing && filters.length) said.push(`They are filtered from ${counted(rows.length)} by: ${filters.join("; ")}.`);
    if (printing && shown.length < kept.length) {
      said.push(`The other ${counted(kept.length - shown.length)} are not printed.`);
      said.push(`A print has ${PRINTED} rows, or more if the screen shows more.`);
      if (listing.dataset.file) said.push(`${listing.dataset.file} has them all.`);
    }
    find("output").value = said.join(" ");
  }

  function sort(column, down) {
    order = [column, down];
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    headings[column].setAttribute("aria-sort", down ? "descending" : "ascending");
    rows.sort((a, b) => compare(a[column], b[column], down ? -1 : 1));
  }

  // The history's entry keeps the view, for when the reader comes back to the page.
  function remember() {
    const view = { query: search.value, chosen: [...menus.values()].map((menu) => menu.value), order, most };
    history.replaceState({ ...history.state, [place]: view }, "");
  }

  function restore(view) {
    search.value = view.query;
    [...menus.values()].forEach((menu, at) => {
      menu.value = view.chosen[at];
      if (menu.selectedIndex < 0) menu.selectedIndex = 0; // the report has been rewritten since
    });
    if (headings[view.order?.[0]]) sort(...view.order);
    most = view.most;
  }

  function change(rowsWanted) {
    most = rowsWanted;
    show();
    remember();
  }

  headings.slice(0, Number(listing.dataset.filters)).forEach((heading, column) => {
    const options = [...new Set(rows.map((row) => row[column]))].sort(compareTexts);
    if (options.length < 2) return;
    const menu = find("form").appendChild(document.createElement("select"));
    menu.setAttribute("aria-label", heading.textContent);
    menu.append(new Option(`any ${heading.textContent}`), ...options.map((name) => new Option(name, name)));
    menus.set(column, menu);
  });
  headings.forEach((heading, column) => {
    heading.onclick = () => {
      // Scores start with the highest; losses and names with the lowest.
      const highFirst = heading.matches(".n") && !heading.textContent.includes("loss");
      sort(column, order?.[0] === column ? !order[1] : highFirst);
      change(most);
    };
  });
  find("form").onsubmit = (event) => event.preventDefault();
  find("form").oninput = () => change(PAGE);
  find(".more button").onclick = () => change(most * 5);
  addEventListener("hashchange", remember); // a link within the page starts an entry without it
  addEventListener("beforeprint", () => show(true));
  addEventListener("afterprint", () => show());
  if (history.state?.[place]) restore(history.state[place]);
  show();
}

// Above a table that is wider than its place, a button counts the columns that are out of sight.
function setUpScrolling(box) {
  const button = Object.assign(document.createElement("button"), { type: "button", className: "beyond" });
  const headings = [...box.querySelectorAll("thead th")];
  const beyond = () => {
    const edge = box.getBoundingClientRect().right + 1;
    return headings.filter((heading) => heading.getBoundingClientRect().right > edge);
  };

  function update() {
    const names = beyond().map((heading) => heading.textContent);
    const columns = `${names.length} more column${names.length > 1 ? "s" : ""} to the right`;
    button.hidden = box.scrollWidth <= box.clientWidth + 1;
    button.textContent = names.length ? `${columns} →` : "← Back to the first columns";
  }

  button.onclick = () => {
    const [next] = beyond();
    const gap = next && next.getBoundingClientRect().left - headings[0].getBoundingClientRect().right;
    box.scrollLeft = next ? box.scrollLeft + (gap > 1 ? gap : box.clientWidth / 2) : 0;
  };
  box.onscroll = update;
  box.before(button);
  const observer = new ResizeObserver(update); // which also sees a fold open, or the rows change
  [box, box.firstElementChild].forEach((each) => observer.observe(each));
  button.hidden = true;
}

document.querySelectorAll(".listing").forEach(setUpListing);
document.querySelectorAll(".scroll").forEach(setUpScrolling);

// Paper has no folds.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  folded.forEach((fold) => (fold.open = true));
});
addEventListener("afterprint", () => folded.forEach((fold) => (fold.open = false)));
