hugekeep-interface(7)

# NAME

hugekeep-interface - hugekeep's JSON, metrics and socket

# DESCRIPTION

Keys, ids, metrics and methods are added to, and never renamed or removed.
The wording of messages and the text format may change.

In JSON, what is not known is null. A path or a name need not be UTF-8, so a
stray byte B travels as the code point U+10FF00 + B, in both directions. Where
*ask* gets no answer, it prints only *fits*, which is false, and the *error*.

# STATUS AND PLANS

The socket's interface description lists every member. These need a word more.

## A cluster

*pages*, *page_bytes*, *rounding_bytes*
	What its next start needs, and what rounding up to whole pages wastes.

*next_start*, *next_start_fails*
	The forecast (see *hugekeep-clusters*(7)), and whether it is fails. *ask*, and
	*clusters* in *check*, have the first too.

*next_start_fits*, *lacking_pages*
	The pool holds those pages for it now, or how many it lacks. Where a
	limit is in the way, that is what it lacks beyond the limit.

*next_start_on_demand*
	It does not fit, but the kernel may make the rest on demand.

*granted*, *fits_after_apply*
	Its pages would be set aside after *apply*. A plan has the first, and a
	status the second.

*managed*, *due*, *wants_pages*
	It is hugekeep's to serve; it runs or starts at boot; it is to have pages now.

*backing*, *on_huge_pages*
	What its server is on: pool, mixed, thp or small. mixed is partly on the
	pool. thp means most of what it has touched. The second is true only for
	pool.

*fell_back*
	The running server's start, if hugekeep saw it miss the pool. It has the
	*time* in UTC, the *pages* that it needed, those that were *available*, and
	a *reason* and *reason_id*.

*restart_command*, *restart_asks*
	The command that restarts it, if that is known, and whether that start asks
	for its pages.

*has_passing_options*
	Its server's command line asks for less than an ordinary start does.

*sizing_problem*, *sizing_warning*
	Why its size is not exact, and what an estimate had to guess.

*reason*, *reason_id*, *reason_cause*, *reason_remedy*
	Why it has no pages. The last two are the parts of the first.

*what_if*, *largest_rest*
	In a plan, the options are about this cluster; and the largest part of its
	segment beside buffers and extensions.

*cgroup*
	The tightest limit on its huge pages. With *is_memory* that is memory.max,
	less the *other_bytes* of private memory.

## A pool

Counts are in pages.

*total*, *free*, *reserved*, *surplus*, *available*
	The kernel's counters. total includes surplus, free includes reserved, and
	available is free less reserved.

*current*, *target*
	In a plan, its size without surplus, now and after *apply*.

*others*, *inherited*
	What other holders use, and the size of a pool that is not hugekeep's to trim.

*needed*, *idle*, *on_demand*
	What clusters and reserves need, what nothing needs, and what the kernel
	may still make.

*returning*, *uneven*
	Of the idle pages, those that the daemon will give back by itself; and what
	some NUMA nodes have beyond an even share.

*holders*
	Only in *hugekeep status*. Each has *pages*, and a *kind* of mapping, sysv,
	file or unknown. It may have a *pid*, *user*, *command*, *unit*, *place* and
	*cluster*. The 100 largest are listed, and the rest count as unknown.

## The rest

*changes*, *changed*, *short*, *errors*
	In a plan: each setting that changes, whether any does, whether something
	goes without, and the writes that the kernel refused.

*alone*
	The plan is for one cluster, as if the host had no other.

*problems*
	The places that could not be looked at.

*units*
	The enabled units that start a server. With *asks*, one asks for its pages
	first.

*awaits_patroni_member*
	Patroni's unit is active, and its member is not known yet.

*on_demand_withheld_for*
	The server for whose sake no pages are made on demand.

# OTHER COMMANDS

*advise*
	Each of *clusters* has *name*, *processes*, *max_connections*,
	*new_backends_per_minute* and *pinned_bytes*. That rate is null where the
	*new_backends_seen* in *watched_seconds* are too few to tell.
	*page_table_bytes* is for now, and *page_table_bytes_at_most* for
	max_connections. The same names with \_on_huge_pages tell what they would be on
	the pool. *verdict* is worth-it, marginal or not-worth-it, with a *reason*, a
	*next* step and its *next_command*.

*check*
	*status* is ok, warning, critical or unknown. Each of *findings* has *id*,
	*severity*, *cluster*, *message* and *remedy*, with the worst first.
	*error* is why the host could not be looked at. As text, its perfdata has
	findings, running and on_huge_pages, and each pool's total, available,
	surplus and idle bytes.

*convert*
	It has *name*, *pid*, *complete*, *page_bytes*, *segment_bytes*,
	*pool_bytes*, *touched_bytes*, *moved_bytes*, *added_bytes*,
	*page_table_bytes_before*, *page_table_bytes_after*, *reason_id* and
	*reason*.

*bench*
	It has *cache_bytes*, *clusters* and *pages*. Each of pages has the lists
	*sequential*, *random* and *first_touch*, with a row for each
	*working_set_bytes*. *missing* and *first_touch_missing* say why a list
	could not be measured.

# METRICS

*hugekeep status --format prometheus* prints these gauges, each with a HELP line
that tells its meaning. Each name starts with hugekeep\_. What is not known has
no sample.

*check_status*, *findings*, *daemon_up*, *info*
	For the host. The findings are by id, severity and cluster.

*pool_size_bytes*, *pool_free_bytes*, *pool_reserved_bytes*, *pool_surplus_bytes*, *pool_available_bytes*,
*pool_needed_bytes*, *pool_idle_bytes*, *pool_on_demand_bytes*
	By page_size.

*node_size_bytes*, *node_free_bytes*, *node_surplus_bytes*
	By page_size and NUMA node.

*cluster_running*, *cluster_wants_huge_pages*, *cluster_on_huge_pages*, *cluster_backing*,
*cluster_next_start*, *cluster_next_start_fits*, *cluster_next_start_on_demand*, *cluster_segment_bytes*,
*cluster_needed_bytes*, *cluster_mapped_bytes*, *cluster_processes*, *cluster_page_table_bytes*
	By cluster. backing and next_start have a series for each value.

# THE SOCKET

The daemon answers Varlink. Anyone may call the first three methods.

```
varlinkctl call /run/hugekeep/hugekeep.sock io.hugekeep.Ask '{"cluster": "15/main"}'
```

*GetPools*
	Returns the kernel's counters.

*GetStatus*
	Returns what *hugekeep status --json* prints, without the holders.

*Ask*
	Tells whether an allocation would get huge pages now. Only those who may
	reserve can have an unknown directory looked at.

*Reserve*
	Does the same after growing the pool. Root may call it. The owners of
	configured clusters, and the *users* under [discovery], may for their own
	clusters.

*Apply*
	Returns what *hugekeep apply --json* prints. Only root may call it.

Ask and Reserve take *size_bytes*, or one of *cluster* and *data_directory*,
or a size with one of those. *page_bytes* names another page size, and
*nodes* the caller's NUMA nodes. With *partial*, a pool that cannot grow by
the whole size grows as far as it may.

Their answer has *fits*, *on_demand*, *pages*, *page_bytes*, *sizing*,
*warning* and the reason. *granted* means that the pages are set aside for
the caller. *available* is the kernel's count, and *unclaimed* is the part
of that which is not set aside for others. *granted_pages* is what is set
aside for a cluster, enough or not. An allocation that does not fit is an
answer, and not an error.

## Errors

Besides Varlink's own, these carry a *message*: *PermissionDenied*,
*NoSuchCluster*, *InvalidRequest*, *Busy* and *Failed*. After Busy, and
after Failed with *try_again*, the same call may well succeed. *hugekeep
ask* calls again in those cases and after a hang-up, until its timeout.

## Limits

A connection may carry any number of calls, which are answered in order. A
call may have 64KiB and 8 levels of nesting. A client has 30 s to take a
reply and send its next call.

One user may have 160 connections, 192 unanswered calls, 8 running jobs, and
32 reservations that are not mapped yet. All users together may have 512
connections and 512 unanswered calls. Beyond these, a call waits or gets
Busy. Root's calls do not count.

A user other than root has a question running for at most half of the time,
after a burst of 5 s. Questions that run side by side each count in full. A
question has 35 s, and a call that writes has 175 s.

# SEE ALSO

*hugekeep*(8), *varlinkctl*(1)
