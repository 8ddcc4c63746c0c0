/* SPDX-License-Identifier: BSD-3-Clause */
/* The device list, contexts on the process's one device, and the lifetime of what they own. */
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "verbs/objects.h"
#include "verbs/sysfs.h"

/* Providers look for their own fields behind a device, to see whether it is theirs. */
#define PROVIDER_FIELD_BYTES 512

static struct {
	struct ibv_device ibv;
	char zeros[PROVIDER_FIELD_BYTES];
} spw0 = { .ibv = {
		   .node_type = IBV_NODE_CA,
		   .transport_type = IBV_TRANSPORT_IB,
		   .name = VERBS_DEVICE_NAME,
		   .dev_name = VERBS_NODE_NAME,
		   .dev_path = "/sys/class/infiniband_verbs/" VERBS_NODE_NAME,
		   .ibdev_path = VERBS_SYSFS_PATH,
	   } };

/* Held across opening and closing the device, which is slow, and taken before `lock`. */
static pthread_mutex_t open_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t acknowledged = PTHREAD_COND_INITIALIZER;
static struct shared_device *current;
static __thread int cancel_state;

struct waitables verbs_waitables = { .lock = verbs_lock, .unlock = verbs_unlock };

/* Programs cancel their event threads, which must not take the lock along. */
void
verbs_lock(void)
{
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&lock);
}

void
verbs_unlock(void)
{
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel_state, NULL);
}

/* Returns the thread's cancellation state, for unlock_opening(). */
static int
lock_opening(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	pthread_mutex_lock(&open_lock);
	return state;
}

static void
unlock_opening(int state)
{
	pthread_mutex_unlock(&open_lock);
	pthread_setcancelstate(state, NULL);
}

struct ibv_device *
verbs_device(void)
{
	return &spw0.ibv;
}

bool
verbs_inherited(struct ibv_context *context)
{
	return context_of(context)->device->inherited;
}

struct spw_device *
verbs_spw_device(struct ibv_context *context)
{
	return context_of(context)->device->spw;
}

/* Ours is first, where programs look by default. The real ones follow, for DPDK's mlx5 driver. */
struct ibv_device **
ibv_get_device_list(int *num_devices)
{
	int count = 0;
	struct ibv_device **real = REAL_VERBS(ibv_get_device_list)(&count);
	/* Ours, the real ones, the terminator, and behind it the real list for freeing. */
	void **list = calloc(count + 3, sizeof(*list));

	if (list == NULL) {
		if (real != NULL)
			REAL_VERBS(ibv_free_device_list)(real);
		errno = ENOMEM;
		return NULL;
	}
	list[0] = verbs_device();
	for (int i = 0; i < count; i++)
		list[i + 1] = real[i];
	list[count + 2] = real;
	if (num_devices != NULL)
		*num_devices = count + 1;
	return (struct ibv_device **)list;
}

void
ibv_free_device_list(struct ibv_device **list)
{
	void **end = (void **)list;

	while (*end != NULL)
		end++;
	if (end[1] != NULL)
		REAL_VERBS(ibv_free_device_list)(end[1]);
	free(list);
}

/* The device's threads stay with the parent, so a child that wants a device opens its own. */
static void
forget_in_child(void)
{
	if (current != NULL)
		current->inherited = true;
	current = NULL;
	LIST_INIT(&verbs_waitables.members);
	open_lock = lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	acknowledged = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

static void
watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_in_child);
}

static int
port_open(const char *preferred_addr, struct spw_device **spw)
{
	struct spw_settings *settings;

	if (preferred_addr != NULL && spw_settings_create(&settings) == 0) {
		bool opened = spw_settings_set(settings, "addr", preferred_addr) == 0 &&
			      spw_device_open(settings, spw) == 0;

		spw_settings_destroy(settings);
		if (opened)
			return 0;
	}
	return verbs_check("cannot open " VERBS_DEVICE_NAME, spw_device_open(NULL, spw));
}

static struct shared_device *
device_open(const char *preferred_addr)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct spw_device_attr attr = { .size = sizeof(attr) };
	struct shared_device *device = calloc(1, sizeof(*device));
	int error;

	if (device == NULL)
		return NULL;
	pthread_once(&once, watch_forks);
	error = port_open(preferred_addr, &device->spw);
	if (error == 0) {
		spw_device_query(device->spw, &attr);
		sysfs_note_device(&attr);
		error = async_start(device);
		if (error == 0)
			return device;
		spw_device_close(device->spw);
	}
	free(device);
	errno = error;
	return NULL;
}

static int
context_attach(struct context *context, const char *preferred_addr)
{
	int state = lock_opening();
	int error = 0;

	if (current == NULL)
		current = device_open(preferred_addr);
	if (current != NULL) {
		context->device = current;
		verbs_lock();
		LIST_INSERT_HEAD(&current->contexts, context, link);
		waitable_add(&verbs_waitables, &context->waitable);
		verbs_unlock();
	} else {
		error = errno;
	}
	unlock_opening(state);
	return error;
}

static void
context_detach(struct context *context)
{
	struct shared_device *device = context->device;
	int state = lock_opening();

	verbs_lock();
	LIST_REMOVE(context, link);
	waitable_remove(&verbs_waitables, &context->waitable);
	async_withdraw(context, NULL);
	verbs_unlock();
	if (LIST_EMPTY(&device->contexts)) {
		async_stop(device);
		spw_device_close(device->spw);
		free(device);
		current = NULL;
	}
	unlock_opening(state);
}

struct ibv_context *
verbs_open_preferring(const char *addr)
{
	struct context *context;
	struct ibv_context *ibv;
	int error;

	context = calloc(1, sizeof(*context));
	if (context == NULL)
		return NULL;
	TAILQ_INIT(&context->events);
	context->verbs.sz = sizeof(context->verbs);
	ibv = &context->verbs.context;
	ibv->device = verbs_device();
	ibv->num_comp_vectors = 1;
	ibv->abi_compat = __VERBS_ABI_IS_EXTENDED; /* NOLINT(performance-no-int-to-ptr) */
	query_install(&context->verbs);
	cq_install(&context->verbs);
	qp_install(&context->verbs);
	post_install(&context->verbs);
	unsupported_install(&context->verbs);

	ibv->async_fd = eventfd(0, EFD_CLOEXEC);
	/* Programs expect a descriptor here. Whatever command they give it fails. */
	ibv->cmd_fd = ibv->async_fd;
	error = ibv->async_fd < 0 ? errno : context_attach(context, addr);
	if (error == 0)
		return ibv;
	if (ibv->async_fd >= 0)
		close(ibv->async_fd);
	free(context);
	errno = error;
	return NULL;
}

struct ibv_context *
ibv_open_device(struct ibv_device *device)
{
	return device == verbs_device() ? verbs_open_preferring(NULL)
					: REAL_VERBS(ibv_open_device)(device);
}

/* As the kernel does for a real device. Newest first frees users before what they use. */
static void
release_leftovers(struct context *context)
{
	bool progress = true;

	verbs_lock();
	while (progress) {
		struct object *next;

		progress = false;
		for (struct object *each = LIST_FIRST(&context->objects); each; each = next) {
			next = LIST_NEXT(each, link);
			if (each->release(each) == 0) {
				LIST_REMOVE(each, link);
				free(each->allocation);
				progress = true;
			}
		}
	}
	verbs_unlock();
}

int
ibv_close_device(struct ibv_context *context)
{
	struct context *ours = context_of(context);

	if (!verbs_owns(context))
		return REAL_VERBS(ibv_close_device)(context);
	if (verbs_inherited(context))
		return 0;
	release_leftovers(ours);
	context_detach(ours);
	close(context->async_fd);
	free(ours);
	return 0;
}

/* Many programs exit with their QPs open. */
__attribute__((destructor)) static void
report_at_exit(void)
{
	struct context *context;
	struct object *object;

	/* exit() may come from a signal handler that interrupted the holder. */
	if (pthread_mutex_trylock(&open_lock) != 0)
		return;
	if (current != NULL && pthread_mutex_trylock(&lock) == 0) {
		LIST_FOREACH(context, &current->contexts, link)
		{
			LIST_FOREACH(object, &context->objects, link)
			{
				if (object->at_exit != NULL)
					object->at_exit(object);
			}
		}
		pthread_mutex_unlock(&lock);
	}
	pthread_mutex_unlock(&open_lock);
}

int
context_check(struct ibv_context *context)
{
	if (!verbs_inherited(context))
		return 0;
	return verbs_fail(EBADF, "this context was opened before fork(); open the device again");
}

void *
object_allocate(struct ibv_context *context, size_t bytes)
{
	return context_check(context) == 0 ? calloc(1, bytes) : NULL;
}

void *
object_adopt(struct ibv_context *context, void *allocation, struct object *object,
	     int (*release)(struct object *), const char *call, int result)
{
	if (result < 0) {
		free(allocation);
		verbs_check(call, result);
		return NULL;
	}
	object->allocation = allocation;
	object->release = release;
	object->context = context_of(context);
	verbs_lock();
	LIST_INSERT_HEAD(&object->context->objects, object, link);
	verbs_unlock();
	return allocation;
}

int
object_destroy(struct object *object, const char *call)
{
	int result;

	if (object->context->device->inherited)
		return 0;
	verbs_lock();
	result = object->release(object);
	if (result == 0) {
		LIST_REMOVE(object, link);
		async_withdraw(object->context, object);
		while (object->unacknowledged > 0)
			pthread_cond_wait(&acknowledged, &lock);
	}
	verbs_unlock();
	if (result == 0)
		free(object->allocation);
	/* It explains itself, and programs such as qperf draw it on every exit. */
	if (result == -EBUSY)
		return errno = EBUSY;
	return verbs_check(call, result);
}

void
object_acknowledge(struct object *object, uint32_t events)
{
	verbs_lock();
	object->unacknowledged -= events < object->unacknowledged ? events : object->unacknowledged;
	pthread_cond_broadcast(&acknowledged);
	verbs_unlock();
}
