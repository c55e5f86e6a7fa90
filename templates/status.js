// A tab left open must not pass for a current view.
setTimeout(() => document.getElementById("aged")?.removeAttribute("hidden"), 60000);

// The clipboard API needs HTTPS or localhost; a copy event works on plain HTTP too.
for (const button of document.querySelectorAll("button")) {
  button.addEventListener("click", () => {
    const fill = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", JSON.parse(button.dataset.copy ?? '""'));
      event.preventDefault();
    };
    document.addEventListener("copy", fill, { once: true });
    button.textContent = document.execCommand("copy") ? "Copied" : "Select it to copy";
    document.removeEventListener("copy", fill);
  });
}
