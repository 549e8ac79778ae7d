// Search excerpts are fetched, which a browser refuses for a book that is opened from a folder.
DOCUMENTATION_OPTIONS.SHOW_SEARCH_SUMMARY = location.protocol !== "file:";

// On a phone the contents are a drawer, which would go on hiding the section that was chosen.
document.addEventListener("click", (event) => {
  event.target.closest("a[href]")?.closest("dialog")?.close();
});
