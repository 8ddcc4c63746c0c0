/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks that work inside a cmocka test and outside one, and the library's captured log. */
#include "support/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char context[512];
static char captured[8192];

void
check_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fprintf(stderr, "\n%s%s%s", captured, context, context[0] != '\0' ? "\n" : "");
	fail();
	abort();
}

void
check_context(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(context, sizeof(context), format, args);
	va_end(args);
}

void *
must_alloc(size_t size)
{
	void *memory = calloc(1, size);

	CHECK(memory != NULL);
	return memory;
}

static void
keep_line(void *arg, enum spw_log_level level, const char *line)
{
	size_t used = strlen(captured);

	(void)arg;
	(void)level;
	snprintf(captured + used, sizeof(captured) - used, "log: %s\n", line);
}

void
log_capture(void)
{
	captured[0] = '\0';
	spw_log_redirect(keep_line, NULL);
}

const char *
log_text(void)
{
	return captured;
}

void
check_mentions(const char *text, const char *word, const char *file, int line)
{
	if (text == NULL || strstr(text, word) == NULL)
		check_fail("%s:%d: \"%s\" does not mention \"%s\"", file, line,
			   text != NULL ? text : "(null)", word);
}
