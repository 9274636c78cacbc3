hugekeep(8)

# NAME

hugekeep - give PostgreSQL its huge pages

# SYNOPSIS

*hugekeep* _command_ [_option_...]

*hugekeep exec* [*--tune*] [*--huge-text*] *--* _program_ [_argument_...]

# DESCRIPTION

hugekeep finds the host's PostgreSQL clusters, and keeps the kernel's pools of
huge pages at the size that their next starts need. It also sets
vm.hugetlb_shm_group and the mode of transparent huge pages (THP). It needs no
config.

A cluster gets all of its pages or none. No command takes pages from a
running server, and none starts or stops PostgreSQL. When hugekeep is
absent, slow or failing, the host boots and PostgreSQL starts as they would
without it. docs/security.md lists the exceptions.

# COMMANDS

*advise*
	Watch the servers, and tell for each whether huge pages pay. It changes
	nothing, needs no daemon, and exits with 0 whatever the verdict.

*plan*
	Print what is needed, why, and what would change. It changes nothing and
	needs no daemon. It needs no root for the caller's own clusters.

*apply*
	Carry the plan out once, and read the result back. It needs root.

*serve*
	Run the daemon. It applies, answers the socket, follows the clusters' configs,
	and repairs what other tools change.

*status*
	Show what each server is on and why, its next start, and the pools with their
	holders. Only root is told of other users' holders.

*check*
	List the FINDINGS, each with its cause and remedy, as a monitoring plugin.

*ask*
	Tell whether an allocation, or a cluster's next start, would get huge pages
	now. It takes one of *--size*, *--cluster* and *--data-directory*.

*release*
	Give back the unused pages that hugekeep added, and restore the settings
	that it changed. It refuses while the daemon runs, except with *--cluster*.

*exec*
	Run postgres, pg_ctl or initdb under the library; see *libhugekeep*(7).

*convert*
	Move a running server's segment onto THP, with no restart. The server must
	have started after hugekeep was installed. See CONVERTING.

*bench*
	Time reads and first touches of memory on each kind of page. It takes no
	cluster's pages. Any that it adds go back afterwards.

# OPTIONS

A _size_ is binary and needs a unit: 512M, 512MB, 512MiB, 3.7G.

## All commands

*--config* _file_
	Read this file alone.

*--runtime-dir* _directory_
	Keep the socket, the lock and this boot's state here. The default is
	_/run/hugekeep_.

*--state-dir* _directory_
	Keep the remembered clusters and the last good config here. The default is
	_/var/lib/hugekeep_, or the runtime directory where one is given.

*--root* _directory_
	Look at another tree's /etc, /var, /usr, /proc and /sys. Links stay inside it,
	and no binary is run.

*--format* _format_, *--json*
	Print *text* or *json*. *plan* also has *cmdline*, *sysctl* and
	*kubernetes*, and *status* has *prometheus*. *cmdline* prints only the
	arguments that the running kernel takes, and warns of the rest. Neither it
	nor *sysctl* prints anything for a plan that leaves something without pages.

*-h*, *--help*, *-V*, *--version*
	Show the help, also of one command, or the version.

## plan

*--cluster* _name_
	Plan the whole host as it would be at this cluster's restart, with the
	settings of *-c*. The memory that a server on small pages would free is not
	counted.

*-c*, *--set* _name_=_value_
	Plan as if PostgreSQL had this setting. It may be repeated. With no cluster
	named, it describes one that does not exist yet. A misspelt name is an
	error.

*--fit* _size_
	Plan for the largest shared_buffers, in whole MB, whose whole segment fits this
	size or share of RAM (25%). Alone, it is about the host's one cluster; with
	*--memory* and *--pg-version*, about a new one. It exits with 1 where nothing
	fits.

*-D*, *--data-directory* _directory_, *--postgresql-conf* _file_
	Plan for this cluster as if the host had no other.

*--postgres* _binary_
	Ask this server binary.

*--estimate*
	Run no binary, and work the size out from the settings.

*--pg-version* _major_
	Plan as if the named cluster had this version. For a cluster whose data is
	of another version, the size is an estimate.

*--memory* _size_
	Plan for another host with that much memory.

## ask

*--size* _size_, *--page-size* _size_
	Ask for an allocation of this size, on these pages. The default page size
	is the kernel's.

*--cluster* _name_, *-D*, *--data-directory* _directory_
	Ask for this cluster's next start. Debian's 15/main may be written 15-main.
	A unit's name, such as shop.service, stands for the cluster that it starts.

*--reserve*
	Have the daemon set the pages aside. This is for root, and for a cluster's
	owner. Pages for *--size* are kept for 60 s unless they are mapped.

*--timeout* _seconds_
	Wait no longer than this. The default is 60.

## status, check and advise

*--cluster* _name_
	Keep to this cluster, and to what bears on it. It is named as for *ask*.
	*check* then also judges a cluster that does not start at boot.

## advise

*--for* _duration_
	Count new backends for this long, from 1s to 1h. The default is 9s. Bursts
	give a fair rate only if the watch is twice as long as their period.

## serve

*--daemonize*
	Go into the background once ready, and log to syslog.

## release

*--cluster* _name_
	Give back this cluster's pages and forget it, also while the daemon runs.

## exec

*--huge-text*
	Put the server's code on huge pages too.

*--tune*
	Do the same, and let each backend start and end with less work.

## convert

*--cluster* _name_
	Move this cluster's server. It is required.

## bench

*--up-to* _size_
	Stop at this working set. The default is 1GB.

*--verbose*
	Print every measurement after the verdict, and each cluster's page tables.

# EXIT STATUS

*0*
	It is done, or it fits.

*1*
	A pool is short, it does not fit, or *convert* left a part.

*2*
	The usage or the config is wrong. Nothing was changed.

*3*
	Anything else failed.

*check* has the monitoring plugins' codes instead: 0 is OK, 1 a warning, 2
critical and 3 unknown. Critical goes before a warning, and a warning before
unknown. *exec* has its program's code, or 127 if that is not found, or 126
if it cannot run.

# FINDINGS

A finding is a warning unless it says otherwise here.

## Clusters

*next-start-short*
	The pool does not hold what the cluster's next start needs. It is critical
	where the start fails, and under huge_pages = on unless the pages may be
	made on demand.

*fell-back*
	The server runs outside the pool, or only partly on it.

*surplus-in-use*
	The pool was lowered under the server, which would not get its pages back
	after a backend's crash. It is critical under huge_pages = on, unless the
	pages may be made on demand.

*cgroup-limit*
	A cgroup allows fewer huge pages than a server maps. It is critical where a
	server will be killed or fail to start, and a warning where free pages
	merely expose a container to that.

*numa-short*
	The server is bound to NUMA nodes that lack the pages. It is critical under
	huge_pages = on.

*unit-uncovered*
	An enabled unit starts a server without asking, and its pages are neither
	ready nor to be had on demand; or its cluster cannot be made out.

*rounding-waste*
	Smaller pages would give back at least 128MB and 5% of the cluster's pages.

*estimated*
	The server binary is missing, or could not tell its size. This and the next
	two are critical when the cause will stop the next start too.

*stale-size*
	The cluster's config is broken, or its directory is gone, so its last size
	stands.

*unsized*
	The same holds and no earlier size is known, or a section names no cluster.
	It is unknown when no daemon answers and only this user cannot look.

## Pools and the kernel

*idle-pages*
	The pool has pages that nothing uses or needs, and that the daemon will not
	give back by itself.

*numa-uneven*
	Over a quarter of a pool is on some NUMA nodes beyond their share, as after a
	start on demand.

*over-limit*
	The pools are larger than *max_memory*.

*reserve-short*
	The pool does not cover a reserve.

*commit-limit*
	Under vm.overcommit_memory = 2, the pool leaves programs too little, or
	cannot grow.

*thp-mode*, *shm-group*
	THP or vm.hugetlb_shm_group is not as the config says, or does not suit the
	clusters.

*conflicting-setting*
	Something else sets a pool, THP or the group to another value. hugekeep
	reads sysctl.d, sysctl.conf, tuned's active profiles, tmpfiles.d, sysfs.conf,
	sysfs.d and the kernel command line, but no scripts or units. It names only
	the lines that take effect, so removing one can uncover another.

## hugekeep itself

*bad-config*
	The config is broken, and the daemon goes on with its last good one.

*unseen*
	A directory, a unit, a state file or a server's mappings could not be read.
	It is unknown when no daemon answers and only this user cannot look.

*backing-off*
	Something keeps undoing the daemon's writes, so it repairs only what
	running servers use.

*daemon-silent*
	The daemon did not answer in 5 s.

*daemon-stopped*
	The service is enabled, but no daemon runs. This is not judged under
	*--root*, or for another runtime directory.

*switched-off*
	The kernel command line has hugekeep=off.

# REASONS

Where a cluster has no pages, or its size is in doubt, the JSON has one of
these as reason_id.

*other-user*, *disabled*, *released*, *not-started-at-boot*, *no-such-cluster*
	It is not to be served now. *plan* and *apply* exit with 0.

*huge-pages-off*, *sysv*
	It would not use the pages. They exit with 0.

*max-memory*, *keep-available*, *commit-limit*
	A limit leaves no room. They exit with 1.

*kernel-short*, *no-page-size*, *no-hugetlb*
	The kernel does not supply the pages. They exit with 1.

*interrupted*, *deadline*
	A signal ended the pool's growth, or its 80 s ran out. They exit with 1.

*config-error*, *probe-failed*, *unreadable*, *no-answer*, *missing*, *no-binary*, *untrusted*
	It could not be sized exactly. They exit with 0 if an estimate or its last
	size is served, and else with 1. *plan* exits with 2 if it was pointed at a
	cluster whose config PostgreSQL would refuse.

*upgraded*
	It is the old cluster of a pg_upgrade --link, and cannot start.

*held-back-for-memory*, *held-back-while-running*, *not-following*, *pages-taken*
	The daemon waits to be asked before it grows the pool. Apply.

*pool-short*, *numa-short*, *cgroup-limit*
	It does not fit now.

*ambiguous-config*
	Keys before any section could mean more than one cluster.

*passing-options*, *not-seen*
	These are only for a start that fell back. It had options that an ordinary
	start does not have, or hugekeep did not see the pool as it was then.

# CONVERTING

*convert* has the kernel copy each 2MB of the segment into a transparent huge
page. That lasts until a restart or a backend's crash.

A range that the server has not touched is left alone, and running the
command again is safe. A range that is partly touched is filled up, but
never into *keep_available*. Give a server that is near its cgroup's memory
limit some room first.

SIGINT, SIGTERM and SIGHUP end it, and what it has moved stays.

It needs Linux 6.1, and root's CAP_SYS_NICE, CAP_SYS_PTRACE and CAP_SYS_ADMIN.
The server must have started after hugekeep was installed, since
/sys/kernel/mm/transparent_hugepage/shmem_enabled must not have said never or
deny then. Where it cannot work, it changes nothing and exits with 3.

Where it leaves a part, it exits with 1. Its reason_id is then interrupted,
keep-available, cgroup-limit, kernel-short, busy, refused or segment-gone.

# THE LOG

Each change is one line, with the cluster and the user who asked. In the
journal, its field HUGEKEEP_WRITES has the writes to the kernel
(*journalctl -o verbose*), and HUGEKEEP_CLUSTER the cluster. Syslog gets a line
for each write. A command that is killed leaves no line in the journal.

# SIGNALS

SIGHUP makes *serve* read its config again and apply it. SIGTERM ends the
daemon. The pools stay as they are, and no more pages are made on demand.

# KERNEL COMMAND LINE

*hugekeep=off*
	The service does not start, and *serve* and *apply* do nothing.

# ENVIRONMENT

*HUGEKEEP_RUNTIME_DIR*
	This is the default of *--runtime-dir*.

*HUGEKEEP_TIMEOUT*
	A PostgreSQL unit's start waits this many seconds for its pages. The
	default is 60.

*NO_COLOR*
	Print no colour, also on a terminal.

# FILES

_/etc/hugekeep/hugekeep.conf_, _/etc/hugekeep/hugekeep.conf.d/_
	The config.

_/run/hugekeep/hugekeep.sock_, _/run/hugekeep/hugekeep.pid_
	The daemon's socket and its process id.

_/var/lib/hugekeep/_
	The clusters that it remembers across boots, and the last good config.

_/usr/lib/hugekeep/libhugekeep.so_
	The library.

_/usr/share/hugekeep/_
	Files for Prometheus, Grafana, SQL, Ansible and SELinux.

After *make install*, the last two are below _/usr/local_.

# SEE ALSO

*hugekeep.conf*(5), *hugekeep-clusters*(7), *hugekeep-interface*(7), *libhugekeep*(7), *postgres*(1)
