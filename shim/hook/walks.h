/* dl_iterate_phdr holds a lock that fork does not reset, so a child that is forked during another
 * thread's walk hangs in its own next one. The shim's walks and fork are kept apart here. */
#ifndef XTFIX_HOOK_WALKS_H
#define XTFIX_HOOK_WALKS_H

/* Takes effect for good; later calls do nothing. */
void walks_exclude_forks(void);

#endif
