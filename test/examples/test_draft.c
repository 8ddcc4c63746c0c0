/* SPDX-License-Identifier: BSD-3-Clause */
/* The file copy's receiver trusts no name that a sender offers. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "draft.h"

static char directory[] = P_tmpdir "/spillway-draft-XXXXXX";
static int directory_fd;

static int
make_directory(void **state)
{
	(void)state;
	if (mkdtemp(directory) == NULL)
		return -1;
	directory_fd = open(directory, O_RDONLY | O_DIRECTORY);
	return directory_fd < 0;
}

static int
remove_directory(void **state)
{
	(void)state;
	close(directory_fd);
	return rmdir(directory);
}

static off_t
size_of(const char *name)
{
	struct stat status;

	return fstatat(directory_fd, name, &status, 0) == 0 ? status.st_size : -1;
}

static void
only_a_plain_name_and_a_possible_size_are_taken(void **state)
{
	static const char *const names[] = { "", ".", "..", "../x", "/x", "a/b", "x/", "a\nb" };
	char too_long[NAME_MAX + 2] = "";
	struct draft draft;

	(void)state;
	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
		assert_int_equal(draft_open(&draft, directory_fd, names[i], 1), -EINVAL);
	memset(too_long, 'x', NAME_MAX + 1);
	assert_int_equal(draft_open(&draft, directory_fd, too_long, 1), -ENAMETOOLONG);
	assert_int_equal(draft_open(&draft, directory_fd, "x", UINT64_MAX), -EFBIG);
}

static void
of_two_drafts_with_one_name_the_first_to_finish_keeps_it(void **state)
{
	struct draft first;
	struct draft second;

	(void)state;
	assert_int_equal(draft_open(&first, directory_fd, "same", 1), 0);
	assert_int_equal(draft_open(&second, directory_fd, "same", 2), 0);
	assert_int_equal(draft_append(&first, (const uint8_t *)"1", 1), 0);
	assert_int_equal(draft_append(&second, (const uint8_t *)"22", 2), 0);
	assert_int_equal(size_of("same"), -1);

	assert_int_equal(draft_publish(&second), 0);
	assert_int_equal(draft_publish(&first), -EEXIST);
	draft_close(&first);
	draft_close(&second);
	assert_int_equal(size_of("same"), 2);
	assert_int_equal(unlinkat(directory_fd, "same", 0), 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_plain_name_and_a_possible_size_are_taken),
		cmocka_unit_test(of_two_drafts_with_one_name_the_first_to_finish_keeps_it),
	};

	return cmocka_run_group_tests(tests, make_directory, remove_directory);
}
