/* SPDX-License-Identifier: BSD-3-Clause */
/* Charts as inline SVG. */
#include "chart.h"

#include <math.h>

/* In SVG units: the whole picture, and the plot within it. */
enum { WIDTH = 560, HEIGHT = 216, LEFT = 72, RIGHT = 536, TOP = 10, BOTTOM = 190, GAP = 8 };
enum { X_TICKS = 6, Y_TICKS = 4, MAX_ROW_LABELS = 8, TEXT_HEIGHT = 11 };

static double
x_of(const struct chart *chart, double ns)
{
	return LEFT + (RIGHT - LEFT) * fmin(ns / chart->max_ns, 1);
}

static double
y_of(const struct chart *chart, double y)
{
	return BOTTOM - (BOTTOM - TOP) * fmin(y / chart->max_y, 1);
}

/* 1, 2 or 5 times a power of ten, and large enough that `ticks` of them reach `max`. */
static double
tick_step(double max, int ticks)
{
	double least = max / ticks, power = pow(10, floor(log10(least)));

	if (least <= power)
		return power;
	if (least <= 2 * power)
		return 2 * power;
	return least <= 5 * power ? 5 * power : 10 * power;
}

static void
open_picture(struct chart *chart, FILE *out, double max_ns, double max_y)
{
	static const struct {
		double ns;
		const char *name;
	} units[] = { { 1e9, "s" }, { 1e6, "ms" }, { 1e3, "&micro;s" }, { 1, "ns" } };
	double step;
	size_t unit = 0;

	*chart = (struct chart){ .out = out, .max_ns = fmax(max_ns, 1), .max_y = max_y };
	step = tick_step(chart->max_ns, X_TICKS);
	while (units[unit].ns > chart->max_ns)
		unit++;
	fprintf(out, "<svg viewBox='0 0 %d %d' role='img'>\n", WIDTH, HEIGHT);
	fprintf(out, "<path class='axis' d='M%d %dH%d'/>\n", LEFT, BOTTOM, RIGHT);
	for (int tick = 0; tick * step <= chart->max_ns; tick++) {
		double x = x_of(chart, tick * step);

		fprintf(out,
			"<path class='axis' d='M%.1f %dv%d'/><text x='%.1f' y='%d'>%g %s</text>\n",
			x, BOTTOM, GAP / 2, x, BOTTOM + GAP + TEXT_HEIGHT,
			tick * step / units[unit].ns, units[unit].name);
	}
}

void
chart_begin(struct chart *chart, FILE *out, double max_ns, double max_y, const char *y_unit)
{
	double top = max_y > 0 ? max_y : 1, step = tick_step(top, Y_TICKS + 1);
	int ticks = (int)ceil(top / step);

	open_picture(chart, out, max_ns, ticks * step);
	for (int tick = 0; tick <= ticks; tick++) {
		double y = y_of(chart, tick * step);

		if (tick > 0)
			fprintf(out, "<path class='grid' d='M%d %.1fH%d'/>", LEFT, y, RIGHT);
		fprintf(out, "<text class='y' x='%d' y='%.1f'>%g%s</text>\n", LEFT - GAP, y,
			tick * step, y_unit);
	}
}

void
chart_begin_rows(struct chart *chart, FILE *out, double max_ns, uint32_t rows)
{
	open_picture(chart, out, max_ns, rows);
	for (uint32_t row = 0; row < rows; row += (rows + MAX_ROW_LABELS - 1) / MAX_ROW_LABELS)
		fprintf(out, "<text class='y' x='%d' y='%.1f'>spine %u</text>\n", LEFT - GAP,
			y_of(chart, rows - row - 0.5), row);
}

void
chart_end(const struct chart *chart)
{
	fputs("</svg>\n", chart->out);
}

void
chart_line_begin(struct chart *chart, const char *style)
{
	fprintf(chart->out, "<path class='line %s' d='", style);
	chart->pen_down = false;
}

void
chart_line_to(struct chart *chart, double ns, double y)
{
	fprintf(chart->out, "%c%.1f %.1f", chart->pen_down ? 'L' : 'M', x_of(chart, ns),
		y_of(chart, y));
	chart->pen_down = true;
}

void
chart_line_end(const struct chart *chart)
{
	fputs("'/>\n", chart->out);
}

void
chart_cell(const struct chart *chart, const char *style, double from_ns, double to_ns, uint32_t row,
	   double shade)
{
	/* Leaves a thin line between rows. */
	static const double row_fill = 0.88;
	double left = x_of(chart, from_ns), height = row_fill * (BOTTOM - TOP) / chart->max_y;

	fprintf(chart->out,
		"<rect class='%s' x='%.2f' y='%.2f' width='%.2f' height='%.2f' opacity='%.2f'/>\n",
		style, left, y_of(chart, chart->max_y - row), x_of(chart, to_ns) - left, height,
		fmin(shade, 1));
}
