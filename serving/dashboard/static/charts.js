// Sparklines, and uPlot charts that follow their box and the theme.

import { h, svg } from "./dom.js";
import { clock, compact, date, moment } from "./format.js";

export function sparkline(values, ceiling = Math.max(...values, 1)) {
  if (values.length === 1) values = [...values, ...values];
  const step = 100 / Math.max(values.length - 1, 1);
  const points = values.map((it, index) => [index * step, 27 - (24 * it) / ceiling]);
  const line = points.map((it) => it.map((part) => part.toFixed(1)).join(",")).join(" ");
  return svg(
    "svg",
    { class: "spark", viewBox: "0 0 100 28", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("polygon", { points: `0,28 ${line} 100,28` }),
    svg("polyline", { points: line }),
  );
}

const colour = (name) => () =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function ticks(plot, seconds) {
  const span = plot.scales.x.max - plot.scales.x.min;
  return seconds.map((it) => {
    if (it % 86_400 === 0) return date(it * 1000).replace(/ \d+$/, "");
    return span < 240 ? new Date(it * 1000).toISOString().slice(11, 19) : clock(it * 1000);
  });
}

function drawn({ label, tint, isBars, isDashed, isFilled }, format) {
  return {
    label,
    stroke: colour(tint),
    fill: isBars || isFilled ? colour(isBars ? tint : "wash") : undefined,
    width: isBars ? 0 : 1.75,
    dash: isDashed ? [6, 4] : undefined,
    paths: isBars ? uPlot.paths.bars({ size: [0.72, 40], radius: 0.15 }) : undefined,
    points: { show: false },
    value: (_, value) => (value === null ? "" : format(value)),
  };
}

/** `least` is the lowest top of its scale, so that noise does not fill the chart. */
export function timeChart(signal, { label, series, height, least = 1, format = compact }) {
  const box = h("div", { class: "chart", role: "img", "aria-label": label });
  const axis = { stroke: colour("muted"), ticks: { show: false }, font: "11px system-ui" };
  const hasBars = series.some((it) => it.isBars);
  const options = {
    width: 300,
    height,
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: {
      x: {
        range: (plot, low, high) => {
          const margin = hasBars ? (high - low) / Math.max(plot.data[0].length, 2) / 1.5 : 0;
          return [low - margin, high + margin];
        },
      },
      y: { range: (_, __, high) => [0, Math.max(high * 1.1, least)] },
    },
    axes: [
      { ...axis, grid: { show: false }, size: 28, space: 70, values: ticks },
      {
        ...axis,
        size: 54,
        grid: { stroke: colour("line"), width: 1 },
        values: (_, values) => values.map(format),
      },
    ],
    series: [
      { label: " ", value: (_, seconds) => (seconds === null ? "" : moment(seconds * 1000)) },
      ...series.map((it) => drawn(it, format)),
    ],
  };
  let plot;
  const draw = (data) => {
    plot?.destroy();
    plot = new uPlot({ ...options, width: box.clientWidth || options.width }, data, box);
  };
  draw([[], ...series.map(() => [])]);
  const sizes = new ResizeObserver(() => {
    if (box.clientWidth) plot.setSize({ width: box.clientWidth, height });
  });
  sizes.observe(box);
  addEventListener("themechange", () => draw(plot.data), { signal });
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    plot.destroy();
  });
  return { element: box, show: (data) => plot.setData(data) };
}
