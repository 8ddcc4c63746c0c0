/* SPDX-License-Identifier: BSD-3-Clause */
/* Answers dpdk-telemetry.py. */
#include "port/telemetry.h"

#include <errno.h>
#include <string.h>

#include <rte_telemetry.h>
#include <rte_version.h>

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

struct dictionary {
	struct report report;
	struct rte_tel_data *data;
};

static const struct telemetry_command *known;
static size_t known_count;

static struct rte_tel_data *
data_of(struct report *report)
{
	return CONTAINER_OF(report, struct dictionary, report)->data;
}

/* DPDK cuts long text short, and leaves out what follows its 256th entry. */

static void
add_number(struct report *report, const char *name, uint64_t value)
{
	(void)rte_tel_data_add_dict_uint(data_of(report), name, value);
}

static void
add_text(struct report *report, const char *name, const char *value)
{
	(void)rte_tel_data_add_dict_string(data_of(report), name, value);
}

static int
dispatch(const char *name, const char *params, struct rte_tel_data *data)
{
	struct dictionary dictionary = { { add_number, add_text }, data };

	rte_tel_data_start_dict(data);
	for (size_t i = 0; i < known_count; i++) {
		if (strcmp(name, known[i].name) == 0 &&
		    known[i].answer(params != NULL ? params : "", &dictionary.report))
			return 0;
	}
	return -EINVAL;
}

void
ethdev_telemetry_register(const struct telemetry_command *commands, size_t count)
{
	known = commands;
	known_count = count;
	for (size_t i = 0; i < count; i++)
		(void)rte_telemetry_register_cmd(commands[i].name, dispatch, commands[i].help);
}
