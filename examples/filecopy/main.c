/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies files of any size between hosts, in bounded memory: the command line. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "link.h"

enum { EXIT_USAGE = 2 };

static const char usage[] =
	"Usage: filecopy receive DIRECTORY [COUNT]  store files there; stop after COUNT senders\n"
	"       filecopy send FILE ADDRESS          send one to the receiver at ADDRESS\n"
	"Settings, such as SPILLWAY_PORT and SPILLWAY_ADDR, come from the environment.\n";

static bool
parse_count(const char *text, unsigned long *count)
{
	char *end;

	*count = strtoul(text, &end, 10);
	return isdigit((unsigned char)text[0]) && *end == '\0' && *count > 0;
}

int
main(int argc, char **argv)
{
	unsigned long count = 0;
	bool sends = argc == 4 && strcmp(argv[1], "send") == 0;
	bool receives = (argc == 3 || (argc == 4 && parse_count(argv[3], &count))) &&
			strcmp(argv[1], "receive") == 0;
	struct spw_device *device;
	int status;

	if (!sends && !receives) {
		bool asked = argc == 2 && strcmp(argv[1], "--help") == 0;

		fputs(usage, asked ? stdout : stderr);
		return asked ? EXIT_SUCCESS : EXIT_USAGE;
	}
	if (spw_device_open(NULL, &device) < 0) {
		fprintf(stderr, "filecopy: %s\n", spw_last_error());
		return EXIT_FAILURE;
	}
	status =
		sends ? send_file(device, argv[2], argv[3]) : receive_files(device, argv[2], count);
	spw_device_close(device);
	return status;
}
