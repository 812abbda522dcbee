for (const holder of document.querySelectorAll("[data-chart]")) {
  fill(holder, stepChart(...JSON.parse(holder.dataset.chart), 800, 120));
}
