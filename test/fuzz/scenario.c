/* SPDX-License-Identifier: BSD-3-Clause */
/* Fuzzes the simulator's scenario files. */
#include "sim/scenario.h"

#include "target.h"

static void
check_hosts(const struct scenario *scenario, const struct host_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		CHECK(list->hosts[i] < scenario_hosts(scenario));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ini_file file = { 0 };
	struct scenario scenario;

	if (ini_file_parse(&file, "input", data, size) != 0)
		return 0;
	if (scenario_parse(&scenario, &file, "input") == 0) {
		for (size_t i = 0; i < scenario.group_count; i++) {
			check_hosts(&scenario, &scenario.groups[i].from);
			check_hosts(&scenario, &scenario.groups[i].to);
		}
		scenario_free(&scenario);
	} else {
		assert_mentions(spw_last_error(), "input");
	}
	ini_file_free(&file);
	return 0;
}
