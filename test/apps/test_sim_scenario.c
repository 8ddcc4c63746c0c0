/* SPDX-License-Identifier: BSD-3-Clause */
/* Scenarios: what a file means, what is refused, and what each pattern does when it runs. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "sim/simulate.h"
#include "support/check.h"

/* Seven lines, so a test's own text starts on line 8. */
#define FABRIC                                                                                     \
	"[fabric]\nleaves = 2\nhosts_per_leaf = 4\nspines = 4\nlink_rate = 100G\n"                 \
	"link_delay = 1us\nbuffer = 400kB\n"
#define LONE "[traffic]\nfrom = 0\nto = 4\nsize = 1MB\n"

static struct scenario scenario;
static struct result result;

/* Linked with --wrap, so that one request can be made to use bytes just off the right ones. */
static unsigned int posts_until_fault;
__typeof__(spw_qp_post_send) __real_spw_qp_post_send, __wrap_spw_qp_post_send;

int
__wrap_spw_qp_post_send(struct spw_qp *qp, const struct spw_send_wr *wrs, unsigned int count)
{
	struct spw_send_wr wr = wrs[0];
	struct spw_sge sge = wr.sges[0];

	if (posts_until_fault == 0 || --posts_until_fault > 0)
		return __real_spw_qp_post_send(qp, wrs, count);
	sge.addr++;
	wr.sges = &sge;
	return __real_spw_qp_post_send(qp, &wr, 1);
}

static int
forget(void **state)
{
	(void)state;
	scenario_free(&scenario);
	result_free(&result);
	return 0;
}

/* `override` may be NULL. */
static int
load(const char *text, const char *override)
{
	struct ini_file file;
	int err;

	forget(NULL);
	MUST(ini_file_parse(&file, "s.ini", text, strlen(text)));
	err = override != NULL ? scenario_override(&file, override) : 0;
	if (err == 0)
		err = scenario_parse(&scenario, &file, "s.ini");
	ini_file_free(&file);
	return err;
}

static const struct totals *
run(const char *text, const char *override)
{
	log_capture();
	MUST(load(text, override));
	MUST(simulate(&scenario, NULL, NULL, &result));
	return &result.all;
}

static void
groups_inherit_the_transport_wherever_it_stands(void **state)
{
	(void)state;
	MUST(load(
		LONE
		"[traffic.A.b]\nfrom = 1-3\nto = 0\nsize = 0\nspray = off\n"
		"[transport]\ncc = dcqcn\n[fault]\nspines = 1,3\nkind = slow\nrate = 25G\n" FABRIC,
		"TRAFFIC.a.B.depth = 3"));
	assert_int_equal(scenario.group_count, 2);
	assert_true(scenario.groups[0].spray && scenario.groups[0].cc == CC_DCQCN);
	assert_true(!scenario.groups[1].spray && scenario.groups[1].cc == CC_DCQCN);
	assert_string_equal(scenario.groups[1].name, "A.b");
	assert_int_equal(scenario.groups[0].depth, 8);
	assert_int_equal(scenario.groups[1].depth, 3);
	assert_true(scenario.fabric.faults[0].rate == 0.25 && scenario.fabric.faults[0].spines[3]);
	assert_int_equal(scenario.fabric.faults[0].until_ns, NEVER);
	assert_int_equal(scenario.fabric.seed, 1);
}

static void
a_mistake_is_refused_with_its_place_and_cause(void **state)
{
	static const char *const cases[][3] = {
		{ FABRIC "sed = 2\n" LONE, NULL,
		  "s.ini:8: [fabric]: unknown key 'sed'; did you mean" },
		{ FABRIC "[trafic]\nfrom = 0\n", NULL, "s.ini:9: unknown section 'trafic'" },
		{ FABRIC "[traffic]\nfrom = 0-8\nto = 1\nsize = 1\n", NULL,
		  "s.ini:9: from: 8 is out" },
		{ FABRIC "[traffic]\nfrom = 0\nto = 1\n", NULL,
		  "s.ini:9: [traffic] has no 'size'" },
		{ FABRIC "ecn_min = 1\n" LONE, NULL, "both ecn_min and ecn_max" },
		{ FABRIC "ecn_min = 2\necn_max = 1\n" LONE, NULL, "s.ini:8: ecn_min: 2 is above" },
		{ FABRIC LONE "[fault]\nspines = 4\nkind = drop\n", NULL, "has 4 spines" },
		{ FABRIC LONE "[fault]\nspines = 0\nkind = slow\n", NULL, "no 'rate'" },
		{ FABRIC LONE "[fault]\nspines = 0\nkind = drop\nuntil = 0\n", NULL,
		  "s.ini:15: until" },
		{ FABRIC LONE "[fault]\nspnes = 0\nkind = slow\nrate = 25%\n", NULL, "s.ini:13: " },
		{ "seed = 1\n" FABRIC LONE, NULL, "s.ini:1: 'seed' is in no section" },
		{ FABRIC, NULL, "no traffic" },
		{ LONE, NULL, "[fabric] has no 'leaves'" },
		{ FABRIC LONE, "traffic.size=2M",
		  "--set traffic.size=2M: size: '2M' is ambiguous" },
		{ FABRIC LONE, "traffic.size=3GiB", "to 2147483648" },
		{ FABRIC LONE, "traffic.to=0", "paired with itself" },
		{ FABRIC LONE, "traffic.to=4-5", "lists 2 hosts" },
		{ FABRIC LONE, "traffic.pattern=all-to-all", "at least two" },
		{ FABRIC LONE, "transport.cc=reno", "hybrid, dcqcn or none" },
		{ FABRIC LONE, "fabric.leaves=60000", "too large" },
		{ FABRIC LONE, "fabric.x.seed=1", "only one [fabric]" },
		{ FABRIC LONE, "loss=0.5%", "SECTION.KEY=VALUE" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_int_equal(load(cases[i][0], cases[i][1]), -EINVAL);
		assert_mentions(spw_last_error(), cases[i][2]);
	}
}

static void
what_cannot_fit_in_memory_is_refused(void **state)
{
	(void)state;
	MUST(load(FABRIC "[traffic]\npattern = all-to-all\nfrom = 0-65535\nsize = 1MB\n",
		  "fabric.leaves=16384"));
	assert_int_equal(simulate(&scenario, NULL, NULL, &result), -ENOMEM);
	assert_mentions(spw_last_error(), "GiB is available");
}

static void
a_lone_flow_takes_its_wire_time_and_a_round_trip(void **state)
{
	const uint64_t packets = 245, wire_ns = (1000000 + packets * 110) * 8 / 100;
	const struct totals *all = run(FABRIC LONE, "traffic.start=2s");

	(void)state;
	assert_true(all->verified);
	assert_int_equal(all->packets, packets);
	assert_int_equal(all->retransmits + all->drops + all->failed_qps, 0);
	assert_in_range(all->completion_ns - SEC(2), wire_ns + USEC(8), wire_ns + USEC(16));
	assert_int_equal(all->latency.percentile_ns[50], all->completion_ns - SEC(2));
	assert_true(all->jain > 0.999999);
}

static void
every_pattern_and_verb_delivers_under_loss(void **state)
{
	static const struct {
		const char *keys;
		uint64_t flows, messages, bytes;
		size_t ops;
	} cases[] = {
		{ "from = 1-7\nto = 0\nsize = 20001\ncount = 9\ndepth = 2", 7, 63, 63 * 20001, 3 },
		{ "from = 0\nto = 4\nsize = 5MB\ncount = 2", 1, 2, 10000000, 3 },
		{ "from = 0\nto = 1\nsize = 0\ncount = 300", 1, 300, 0, 3 },
		{ "pattern = all-to-all\nfrom = 2-5\nsize = 30kB\ncount = 3", 12, 36, 1080000, 3 },
		{ "pattern = ring-allreduce\nfrom = 0,4,1,5,2\nsize = 100004\ncount = 3", 5, 120,
		  3 * 8 * 100004, 2 },
		{ "pattern = ring-allreduce\nfrom = 0,4\nsize = 8\ncount = 50\ndepth = 1", 2, 200,
		  800, 2 },
	};
	char text[512];

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		for (size_t op = 0; op < cases[i].ops; op++) {
			(void)snprintf(text, sizeof(text), FABRIC "[traffic]\nop = %s\n%s",
				       traffic_op_names[op], cases[i].keys);
			check_context("%s", text);

			const struct totals *all = run(text, "fabric.loss=3%");

			CHECK(all->verified && all->failed_qps == 0 && all->drops > 0);
			CHECK(all->flows == cases[i].flows && all->messages == cases[i].messages);
			CHECK(all->bytes == cases[i].bytes);
		}
	}
}

static void
one_wrong_message_fails_the_verdict(void **state)
{
	static const char *const overrides[] = { "traffic.op=write", "traffic.op=send",
						 "traffic.op=read",
						 "traffic.pattern=ring-allreduce" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(overrides); i++) {
		posts_until_fault = 2;

		const struct totals *all =
			run(FABRIC "[traffic]\nfrom = 0-2\nto = 4\nsize = 9000\n", overrides[i]);

		assert_int_equal(all->failed_qps, 0);
		assert_false(all->verified || result.groups[0].verified);
	}
}

static void
note_progress(void *arg, uint64_t virtual_ns, double done)
{
	double *latest = arg;

	(void)virtual_ns;
	assert_true(done >= *latest && done <= *latest + 0.5);
	*latest = done;
}

static void
progress_rises_step_by_step(void **state)
{
	double done = 0;

	(void)state;
	MUST(load(FABRIC LONE, "traffic.size=3MB"));
	MUST(simulate(&scenario, note_progress, &done, &result));
	assert_true(done > 0.9 && done <= 1);
}

static void
groups_add_up_to_the_whole(void **state)
{
	const struct totals *all =
		run(FABRIC "ecn_min = 5kB\necn_max = 20kB\nloss = 1%\n"
			   "[traffic.bulk]\nfrom = 4-7\nto = 0\nsize = 500kB\n"
			   "[traffic.rpc]\nfrom = 1\nto = 2\nsize = 64\ncount = 9\n",
		    NULL);
	const struct totals *bulk = &result.groups[0], *rpc = &result.groups[1];

	(void)state;
	assert_int_equal(bulk->packets + rpc->packets, all->packets);
	assert_int_equal(bulk->drops + rpc->drops, all->drops);
	assert_true(all->marks > 0 && all->drops > 0);
	assert_int_equal(bulk->marks, all->marks);
	assert_int_equal(bulk->peak_queue_bytes, all->peak_queue_bytes);
	assert_int_equal(max_u64(bulk->completion_ns, rpc->completion_ns), all->completion_ns);
	assert_true(all->jain < 0.9 && all->jain < bulk->jain);
}

static void
a_run_that_cannot_finish_ends_with_failed_qps(void **state)
{
#define DEAD "[fault]\nspines = 0-3\nkind = drop\n"
	const struct totals *all =
		run(FABRIC DEAD LONE "[traffic.near]\nfrom = 1\nto = 2\nsize = 1\nstart = 5000s\n",
		    NULL);

	(void)state;
	assert_false(all->verified);
	assert_int_equal(all->failed_qps, 1);
	assert_true(result.groups[1].verified);
	assert_mentions(result.failure, "host 0 to host 4");

	all = run(FABRIC DEAD "[traffic]\npattern = ring-allreduce\nfrom = 0-7\nsize = 4kB\n",
		  NULL);
	assert_false(all->verified);
	assert_int_equal(all->failed_qps, 8);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(groups_inherit_the_transport_wherever_it_stands),
		cmocka_unit_test(a_mistake_is_refused_with_its_place_and_cause),
		cmocka_unit_test(what_cannot_fit_in_memory_is_refused),
		cmocka_unit_test(a_lone_flow_takes_its_wire_time_and_a_round_trip),
		cmocka_unit_test(every_pattern_and_verb_delivers_under_loss),
		cmocka_unit_test(one_wrong_message_fails_the_verdict),
		cmocka_unit_test(progress_rises_step_by_step),
		cmocka_unit_test(groups_add_up_to_the_whole),
		cmocka_unit_test(a_run_that_cannot_finish_ends_with_failed_qps),
	};

	return cmocka_run_group_tests(tests, NULL, forget);
}
