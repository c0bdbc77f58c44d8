const all = (root, selector) => [...root.querySelectorAll(selector)];

// Scroll each column, but the one that was clicked, to the first of its lines that matches.
function reveal(sheet, selector, clicked) {
  for (const column of all(sheet, ".code:not([hidden])")) {
    const line = column.querySelector(selector);
    if (!line || column.contains(clicked)) continue;
    const top = line.offsetTop - column.scrollTop;
    if (top < 0 || top + line.offsetHeight > column.clientHeight) {
      column.scrollTop = line.offsetTop - column.clientHeight / 4;
    }
  }
}

function report(sheet) {
  const source = sheet.querySelector(".source .chosen .number");
  const count = (selector) => all(sheet, `${selector} .code:not([hidden]) .chosen`).length;
  document.getElementById("status").textContent = source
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

  const tabs = all(sheet, ".ir button");
  for (const tab of tabs) {
    tab.addEventListener("click", () => {
      all(sheet, ".ir .code").forEach((stage, index) => {
        stage.hidden = tabs[index] !== tab;
        tabs[index].setAttribute("aria-pressed", !stage.hidden);
      });
      reveal(sheet, ".chosen", null);
      report(sheet);
    });
  }
}

const menu = document.getElementById("program");
function showProgram() {
  sheets.forEach((sheet, index) => (sheet.hidden = index !== menu.selectedIndex));
  reveal(sheets[menu.selectedIndex], ".source [data-line]", null);
  report(sheets[menu.selectedIndex]);
}
menu.addEventListener("change", showProgram);
showProgram();
