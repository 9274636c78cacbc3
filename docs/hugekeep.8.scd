hugekeep(8)

# NAME

hugekeep - give PostgreSQL its huge pages

# SYNOPSIS

*hugekeep* _command_ [_option_...]

*hugekeep exec* [*--tune*] [*--huge-text*] *--* _program_ [_argument_...]

# DESCRIPTION

*hugekeep* finds the host's PostgreSQL clusters, asks each server binary how
much shared memory its next start will map, and keeps the kernel's huge page
pools at that size. It also sets _vm.hugetlb_shm_group_ and the mode of
transparent huge pages. It needs no config; see *hugekeep.conf*(5).

For a start that does not ask, as Patroni's and pg_ctl's, the daemon lets the
kernel make the missing pages on demand, and then keeps them.

A cluster gets all of its pages or none. No command takes pages from a running
server, and none starts or stops PostgreSQL. When hugekeep is absent, slow or
failing, the host boots and PostgreSQL starts as they would without it.

# COMMANDS

*advise*
	Tell for each cluster whether huge pages pay on this host, and what to do
	next. It changes nothing and needs no daemon.

*plan*
	Print what is needed, why, and what would change. It changes nothing, and
	needs no daemon, and no root for the caller's own clusters.

*apply*
	Carry the plan out once, and read the result back.

*serve*
	Apply, report ready, and answer the socket. With a broken config it goes on
	with the last good one, and says so.

*status*
	Show the pools, and for each cluster whether it really is on huge pages.
	Without a daemon it shows what the caller can read.

*ask*
	Tell whether an allocation, or a cluster's next start, would get huge pages
	now. It takes one of *--size*, *--cluster* and *--data-directory*.

*release*
	Give back the unused pages that hugekeep added, and restore the settings
	that it changed. It refuses while the daemon runs, except with *--cluster*.

*check*
	List what is wrong, each with its cause and remedy, as a monitoring plugin.

*exec*
	Run postgres, pg_ctl or initdb with _libhugekeep.so_. The server then asks
	for its pages as it maps them, and is refused cleanly where a cgroup limit
	would kill it later with SIGBUS.

*convert*
	Move a running server's shared memory onto transparent huge pages, with no
	restart, and print its page tables before and after. It moves what the
	server has touched, and leaves _keep_available_. It needs root, Linux 6.1,
	and a server that started while
	_/sys/kernel/mm/transparent_hugepage/shmem_enabled_ was neither *never* nor
	*deny*. The effect lasts until a restart or a backend's crash.

*bench*
	Measure what huge pages buy on this host: reads, and a new process's first
	touch of shared memory.

# OPTIONS

A _size_ is binary and needs a unit: 512M, 512MB, 512MiB, 3.7G.

## All commands

*--config* _file_
	Read this file alone.

*--runtime-dir* _directory_
	The socket, the lock and this boot's state. The default is _/run/hugekeep_.

*--state-dir* _directory_
	Remembered clusters and the last good config. The default is
	_/var/lib/hugekeep_, or the runtime directory where one is given.

*--root* _directory_
	Look at another tree's /etc, /var, /usr, /proc and /sys. No binary is run.

*--format* _format_, *--json*
	*text* or *json*. *plan* also has *cmdline*, *sysctl* and *kubernetes*, and
	*status* has *prometheus*.

*-h*, *--help*, *-V*, *--version*
	Show the help, also of one command, or the version.

## plan

*-D*, *--data-directory* _directory_, *--postgresql-conf* _file_
	Plan for this cluster as if the host had no other.

*--postgres* _binary_
	Ask this server binary.

*-c*, *--set* _name_=_value_
	Plan as if PostgreSQL had this setting. It may be repeated. With no cluster
	named, it describes one that does not exist yet. A misspelt name is an
	error.

*--cluster* _name_
	Plan the whole host as it would be at this cluster's restart, with the
	settings of *-c*.

*--fit* _size_
	Find the largest shared_buffers whose whole segment fits this much.

*--estimate*
	Run no binary; work the size out from the settings.

*--pg-version* _major_
	The version to estimate for, where no data directory tells.

*--memory* _size_
	Plan as if the host had that much.

## ask

*--size* _size_, *--page-size* _size_
	An allocation of this size, on these pages. The default is the kernel's.

*--cluster* _name_, *-D*, *--data-directory* _directory_
	This cluster's next start. Debian's 15/main may be written 15-main. A unit's
	name, such as shop.service, stands for the cluster that it starts.

*--reserve*
	Have the daemon make it fit. This is for root, and for a cluster's owner.

*--timeout* _seconds_
	Wait no longer than this. The default is 60.

## serve

*--daemonize*
	Go into the background once ready, and log to syslog.

## release

*--cluster* _name_
	Give back this cluster's pages and forget it, daemon or not.

## exec

*--huge-text*
	Put the server's code on huge pages too.

*--tune*
	The same, and let each backend start and end with less work. It pays where
	connections are short.

## convert

*--cluster* _name_
	The cluster whose server is to be moved, named as for *ask*. It is required.

## bench

*--up-to* _size_
	The largest working set. The default is 1GB.

# SIGNALS

SIGHUP makes *serve* read its config again and apply it; if it is broken, the
old one stays in force. SIGTERM ends it. The pools stay as they are, and no more
pages are made on demand.

SIGINT, SIGTERM and SIGHUP end *convert* with 1. What it has moved stays.

# KERNEL COMMAND LINE

*hugekeep=off*
	The service does not start, and *serve* and *apply* do nothing.

# ENVIRONMENT

*HUGEKEEP_RUNTIME_DIR*
	As *--runtime-dir*.

*HUGEKEEP_TIMEOUT*
	The seconds that a PostgreSQL unit's start, or the library, waits for pages.

*HUGEKEEP_TOUCH*
	Whether the library proves each page by touching it: *auto* (where a cgroup
	limit may be hidden), *always* or *never*.

*HUGEKEEP_TEXT*
	*1* is *--huge-text*, for a library that is loaded through LD_PRELOAD.

*HUGEKEEP_TUNE*
	The same for *--tune*.

*NO_COLOR*
	No colour, also on a terminal.

# FILES

_/etc/hugekeep/hugekeep.conf_, _/etc/hugekeep/hugekeep.conf.d/_
	The config.

_/run/hugekeep/hugekeep.sock_
	The Varlink socket, with the interface io.hugekeep.

_/run/hugekeep/hugekeep.pid_
	The daemon's process id.

_/var/lib/hugekeep/_
	The clusters that it remembers across boots, and the last good config.

_/usr/lib/hugekeep/libhugekeep.so_
	The library that *exec* preloads.

# EXIT STATUS

*0*
	Done, or it fits.

*1*
	A pool is short, it does not fit, or *convert* left a part.

*2*
	Bad usage or config. Nothing was changed.

*3*
	Any other failure.

*check* uses the monitoring plugins' codes instead: 0 OK, 1 warning, 2 critical
and 3 unknown. *exec* has its program's, or 127 or 126 if that is not found or
cannot run.

# EXAMPLES

What a larger shared_buffers would need:

	hugekeep plan -D /srv/postgresql/data -c shared_buffers=16GB

The line that makes an initscript ask before it starts a cluster:

	hugekeep ask --reserve -D "$PGDATA" || true

# SEE ALSO

*hugekeep.conf*(5), *postgres*(1), *sysctl.d*(5)
