const all = (root, selector) => [...root.querySelectorAll(selector)];

const statusLine = document.getElementById("status");
const search = document.getElementById("search");

function bringIntoView(line) {
  const column = line.closest(".code");
  const top = line.getBoundingClientRect().top - column.getBoundingClientRect().top;
  if (top < 0 || top + line.offsetHeight > column.clientHeight) column.scrollTop += top - column.clientHeight / 4;
}

// Scroll each column, but the one that was clicked, to the first of its lines that matches, or to its fold.
function reveal(sheet, selector, clicked) {
  for (const column of all(sheet, ".code:not([hidden])")) {
    const line = column.querySelector(selector);
    if (line && !column.contains(clicked)) bringIntoView(line.closest("details:not([open])") ?? line);
  }
}

let matches = [];
let position = 0;
let opened = null; // the fold that the search has opened

function step(by) {
  if (opened) opened.open = false;
  opened = null;
  if (!search.value) return report(sheets[menu.selectedIndex]);
  if (!matches.length) return (statusLine.textContent = "No match.");
  matches[position].classList.remove("current");
  position = (position + by + matches.length) % matches.length;
  const line = matches[position];
  line.classList.add("current");
  opened = line.closest("details:not([open])");
  if (opened) opened.open = true;
  bringIntoView(line);
  statusLine.textContent = `Match ${position + 1} of ${matches.length}. Enter: next, Shift+Enter: previous.`;
}

function lookFor() {
  for (const line of matches) line.classList.remove("found", "current");
  const text = search.value.toLowerCase();
  const lines = text ? all(sheets[menu.selectedIndex], ".code:not([hidden]) div") : [];
  matches = lines.filter((line) => line.textContent.toLowerCase().includes(text));
  // What is done with a weight matters more than where it is declared.
  matches.sort((first, second) => second.matches("[data-line], .layer") - first.matches("[data-line], .layer"));
  for (const line of matches) line.classList.add("found");
  position = 0;
  step(0);
}
search.addEventListener("input", lookFor);
search.addEventListener("keydown", (event) => event.key === "Enter" && step(event.shiftKey ? -1 : 1));

function report(sheet) {
  const source = sheet.querySelector(".source .chosen .number");
  const count = (selector) => all(sheet, `${selector} .code:not([hidden]) .chosen`).length;
  statusLine.textContent = source
    ? `Line ${source.textContent}: ${count(".ir")} in the IR, ${count(".kernels")} in the kernels.`
    : "Choose a source line to see what it became.";
}

function choose(sheet, line) {
  for (const other of all(sheet, "[data-line]")) {
    other.classList.toggle("chosen", other.dataset.line === line.dataset.line);
  }
  reveal(sheet, ".chosen", line);
  report(sheet);
}

const sheets = all(document, "main");
for (const sheet of sheets) {
  const chooseTarget = (event) => {
    const line = event.target.closest("[data-line]");
    if (!line) return;
    event.preventDefault();
    choose(sheet, line);
  };
  sheet.addEventListener("click", chooseTarget);
  sheet.addEventListener("keydown", (event) => ["Enter", " "].includes(event.key) && chooseTarget(event));

  for (const tab of all(sheet, "button")) {
    tab.addEventListener("click", () => {
      const tabs = all(tab.closest("section"), "button");
      all(tab.closest("section"), ".code").forEach((pane, index) => {
        pane.hidden = tabs[index] !== tab;
        tabs[index].setAttribute("aria-pressed", !pane.hidden);
      });
      reveal(sheet, ".chosen", null);
      lookFor();
    });
  }
}

const menu = document.getElementById("program");
function showProgram() {
  sheets.forEach((sheet, index) => (sheet.hidden = index !== menu.selectedIndex));
  reveal(sheets[menu.selectedIndex], ".source [data-line]", null);
  lookFor();
}
menu.addEventListener("change", showProgram);
showProgram();
