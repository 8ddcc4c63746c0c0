/* SPDX-License-Identifier: BSD-3-Clause */
/* Connection manager messages against those that Linux sent. Runs in test/captures. */
#include <pcap/pcap.h>

#include "cm/message.h"
#include "support/check.h"

#define MOST_MADS 16

struct capture {
	uint8_t mads[MOST_MADS][MAD_BYTES];
	struct cm_message messages[MOST_MADS];
	unsigned int count;
	uint32_t first_request_psn;
};

static void
read_capture(const char *path, struct capture *capture)
{
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *file = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	const uint8_t *frame;

	CHECK(file != NULL);
	*capture = (struct capture){ 0 };
	while (pcap_next_ex(file, &header, &frame) == 1) {
		struct envelope envelope;
		struct packet packet;
		unsigned int n = capture->count;

		CHECK(packet_parse(frame, header->caplen, ROCE_UDP_PORT, &envelope, &packet) ==
		      DROP_NONE);
		if (packet.qpn != MAD_QPN) {
			capture->first_request_psn = capture->first_request_psn ?: packet.psn;
			continue;
		}
		CHECK(n < MOST_MADS && packet.payload_len == MAD_BYTES);
		memcpy(capture->mads[n], packet.payload, MAD_BYTES);
		CHECK(cm_message_parse(capture->mads[n], &capture->messages[n]));
		capture->count++;
	}
	pcap_close(file);
}

static void
every_captured_message_is_rebuilt_byte_for_byte(void **state)
{
	static const struct {
		const char *path;
		unsigned int messages;
	} files[] = { { "cm-rping.pcap", 5 },
		      { "ipv6-cm-rping.pcap", 5 },
		      { "cm-reject.pcap", 2 },
		      { "cm-perftest.pcap", 10 } };
	struct capture capture;
	uint8_t rebuilt[MAD_BYTES];

	(void)state;
	for (size_t file = 0; file < ARRAY_LEN(files); file++) {
		read_capture(files[file].path, &capture);
		assert_int_equal(capture.count, files[file].messages);
		for (unsigned int i = 0; i < capture.count; i++) {
			cm_message_build(rebuilt, &capture.messages[i]);
			assert_memory_equal(rebuilt, capture.mads[i], MAD_BYTES);
		}
	}
}

static void
fields_say_what_rping_asked_for(void **state)
{
	char text[SPW_GID_TEXT_BYTES];
	struct capture capture;
	const struct cm_message *req = &capture.messages[0];
	const struct cm_message *rep = &capture.messages[1];

	(void)state;
	read_capture("cm-rping.pcap", &capture);
	assert_int_equal(req->type, CM_REQ);
	assert_int_equal(req->service, CM_SERVICE_CONNECTED | 7174);
	assert_string_equal(spw_gid_format(&req->source, text), "10.77.0.3");
	assert_string_equal(spw_gid_format(&req->destination, text), "10.77.0.2");
	assert_int_equal(req->qpn, 0x31);
	assert_int_equal(req->retries, 7);
	assert_int_equal(req->responder_resources, 1);
	assert_int_equal(req->initiator_depth, 1);
	assert_int_equal(cm_mtu_bytes(req->mtu_code), 4096);
	assert_int_equal(req->data_len, SPW_CONN_REQUEST_BYTES);
	assert_int_equal(rep->remote_id, req->local_id);
	assert_int_equal(rep->data_len, SPW_CONN_ACCEPT_BYTES);
	/* The client spoke first, from the PSN that the server named. */
	assert_int_equal(capture.first_request_psn, rep->psn);

	read_capture("cm-reject.pcap", &capture);
	assert_int_equal(capture.messages[1].reason, CM_REJECT_NO_LISTENER);
	assert_int_equal(capture.messages[1].data_len, SPW_CONN_REJECT_BYTES);
}

static void
other_classes_versions_methods_and_attributes_are_refused(void **state)
{
	static const size_t offsets[] = { MAD_BASE_VERSION, MAD_CLASS,	   MAD_CLASS_VERSION,
					  MAD_METHOD,	    MAD_ATTRIBUTE, MAD_ATTRIBUTE + 1 };
	struct capture capture;
	struct cm_message message;

	(void)state;
	read_capture("cm-reject.pcap", &capture);
	for (size_t i = 0; i < ARRAY_LEN(offsets); i++) {
		capture.mads[0][offsets[i]] ^= 0x10;
		assert_false(cm_message_parse(capture.mads[0], &message));
		capture.mads[0][offsets[i]] ^= 0x10;
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_captured_message_is_rebuilt_byte_for_byte),
		cmocka_unit_test(fields_say_what_rping_asked_for),
		cmocka_unit_test(other_classes_versions_methods_and_attributes_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
