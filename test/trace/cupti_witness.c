/* Lists the driver calls that CUPTI sees, one a line:
 *
 *     FUNCTION  SHIM_FRAMES  SHIM_ENTRY  CALLER_MODULE
 *
 * The middle two are how many frames of the shim lie between the driver and its caller, and the
 * exported function that is the outermost of them. They tell forwarded calls from the shim's own.
 */
#include <cupti.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_FRAMES = 48
};

static CUpti_SubscriberHandle subscriber;
static FILE *listing;

static Dl_info describe(void *frame)
{
    Dl_info info = {0};
    dladdr((char *)frame - 1, &info);
    const char *slash = info.dli_fname ? strrchr(info.dli_fname, '/') : NULL;
    info.dli_fname = slash ? slash + 1 : "-";
    return info;
}

static bool is_in(void *frame, const char *prefix)
{
    return strncmp(describe(frame).dli_fname, prefix, strlen(prefix)) == 0;
}

static void CUPTIAPI on_call(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                             const void *data)
{
    (void)user, (void)domain, (void)id;
    const CUpti_CallbackData *call = data;
    if (call->callbackSite != CUPTI_API_ENTER)
        return;
    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES);
    int first = 0;
    while (first < count && (is_in(frames[first], "libcupti") || is_in(frames[first], "libcuda.")))
        first++;
    int caller = first;
    while (caller < count && is_in(frames[caller], "libxtfix"))
        caller++;
    const char *entry = caller > first ? describe(frames[caller - 1]).dli_sname : NULL;
    fprintf(listing, "%s %d %s %s\n", call->functionName, caller - first, entry ? entry : "-",
            caller < count ? describe(frames[caller]).dli_fname : "-");
}

int witness_start(const char *path)
{
    listing = fopen(path, "w");
    if (!listing)
        return -1;
    CUptiResult status = cuptiSubscribe(&subscriber, on_call, NULL);
    if (status == CUPTI_SUCCESS)
        status = cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    return (int)status;
}

int witness_stop(void)
{
    CUptiResult status = cuptiEnableDomain(0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    return fflush(listing) == 0 ? (int)status : -1;
}
