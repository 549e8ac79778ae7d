// Search excerpts are fetched, which a browser refuses for a book that is opened from a folder.
DOCUMENTATION_OPTIONS.SHOW_SEARCH_SUMMARY = location.protocol !== "file:";

// On a phone the contents are a drawer, which would go on hiding the section that was chosen.
document.addEventListener("click", (event) => {
  event.target.closest("a[href]")?.closest("dialog")?.close();
});

// A phone shows no scroll bar, so a formula that is cut off could read as a false one.
function markOverflow({ target: box }) {
  const hidden = box.scrollWidth - box.clientWidth - box.scrollLeft;
  box.classList.toggle("more-to-the-right", box.clientWidth > 0 && hidden > 4);
}

addEventListener("load", () => {
  const observer = new ResizeObserver((changes) => changes.forEach(markOverflow));
  for (const box of document.querySelectorAll(".math, .text_html, .pst-scrollable-table-container")) {
    observer.observe(box);
    box.addEventListener("scroll", markOverflow);
  }
});
