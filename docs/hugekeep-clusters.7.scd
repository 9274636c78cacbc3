hugekeep-clusters(7)

# NAME

hugekeep-clusters - how hugekeep finds clusters, sizes them, and has their
pages ready

# FINDING CLUSTERS

hugekeep looks in these places. Any other cluster is unknown until it runs or is
asked for.

- Every running server that is not in a container. Its program is named
  postgres, postmaster, edb-postgres or edb-postmaster.
- The directories that UNITS start servers in.
- Debian's and Ubuntu's /etc/postgresql/VERSION/NAME.
- The RPMs' /var/lib/pgsql/VERSION/data and /var/lib/pgsql/data.
- SUSE's POSTGRES_DATADIR in /etc/sysconfig/postgresql.
- Arch's /var/lib/postgres/data.
- Alpine's /var/lib/postgresql/VERSION/data, or what /etc/conf.d/postgresql
  says.
- The Docker image's /var/lib/postgresql/data and
  /var/lib/postgresql/VERSION/docker.
- Postgres Pro's /var/lib/pgpro/EDITION-VERSION/data, also for 1C.
- EDB's /var/lib/edb/asVERSION/data. On Debian, EDB's cluster is found once
  it has run.
- Any cluster that ran in this boot or the last, until it is deleted.
- The [cluster] sections of *hugekeep.conf*(5).

A cluster has the name of its section, or else Debian's name such as 15/main, or
else that of its data directory.

## Clusters that do not start at boot

Nothing is set aside for a stopped cluster of these kinds until it is
started or asked for.

- Debian's start.conf says manual or disabled, and no enabled unit starts it.
- Its unit is disabled or masked.
- It is at a packaged path, but the host's units and init scripts all name
  other directories. That is the copy which is left when the data is moved.
- It is the old cluster of a pg_upgrade --link, or of a pg_upgrade whose new
  cluster has had an ordinary start.

The second and third do not hold for a Patroni member, or while a Patroni
unit is enabled.

# UNITS

hugekeep reads the units' files as systemd does, with masks, aliases,
templates, drop-ins and .include. It goes by a change at once, where systemd waits for
daemon-reload. A unit is enabled if it has a link in a .wants, .requires
or .upholds directory. A Wants= in another unit does not count.

The server's command is the first ExecStart= that starts postgres,
postmaster, pg_ctl or pg_autoctl. It may be behind hugekeep exec, env, numactl,
nice, ionice, taskset, chrt, nohup, setpriv, runuser, sudo, su -c or sh -c. The
directory is data_directory from the command line or the config, or else -D,
\--pgdata or PGDATA. The owner is User=, or else the directory's.

Environment=, EnvironmentFile= and UnsetEnvironment= count. The manager's
DefaultEnvironment= does not, and neither do specifiers of the running host
such as %H.

An enabled unit that runs any other program is taken to start the cluster in its
PGDATA, -D or --pgdata, if one of its user's is there. A change to its
environment file may need an *apply*. A oneshot without RemainAfterExit= does
not count. Nor does a program with backup, backrest, barman, wal-g, pg_receive,
dump, exporter, initdb, docker or podman in its name, unless the name also has
start.

# SETTINGS

The size is that of the next start. These are read in order, and later ones win.

. postgresql.conf with its includes, and then postgresql.auto.conf.
. The options that the cluster's unit or init script gives the server.
. Without those, the command line of its running server or of its last start.
. Debian's pg_ctl.conf.
. *options* in its section, and then *shared_buffers* there if that is larger.
. *plan -c*.

A past command line counts only where it needs more, since pg_ctl restart
repeats it and pg_ctl start does not. So a rescue start with -c
huge_pages=off does not cost a cluster its pages. Under Patroni, the pending
values count, and a limit that was lowered counts with its old value until the
next start.

A config must be in regular files of at most 16MB, with at most 1,000 includes
and 64MB in all.

# SIZING

*exact*
	The cluster's own binary has told the size, with its preloaded extensions.
	hugekeep starts it as the owner, in a scratch directory with the real config,
	and refuses it shared memory. It exits, naming the bytes that it wanted. The
	data directory is only read. This has 10 s, and the daemon repeats a failed try
	every minute.

	Relative directories in LD_LIBRARY_PATH are left out.

*estimate*
	No binary could be asked, so the size is added up from the settings. None is
	asked if another user could have written it, its config or a preloaded library.
	The estimate also stands where the binary failed and the changed settings need
	more than the last size.

*last*
	The cluster cannot be sized now, so its last size stands.

Dynamic shared memory is not on the pool, beyond min_dynamic_shared_memory.

## The estimate

The estimate knows PostgreSQL 10 to 19, for 64-bit builds with blocks of
8kB. An unknown version is taken as 19. A newer one gets a margin on top of
that, and a warning.

It knows these extensions and their settings: pg_stat_statements,
pg_stat_kcache, pg_stat_monitor, pg_qualstats, plpgsql_check, plprofiler, citus
and timescaledb. The last two are sized from their source, and have not been
measured.

It also knows common ones that take next to nothing, such as auto_explain. An
unknown extension gets 64MB and a warning. If it takes more, set
*extension_overhead*.

# THE FORECAST

The forecast is *pool*, *on-demand*, *no-pool* or *fails*, for a start that
begins now and does not ask. One that asks can only do better.

It goes by what the kernel would do. So it says pool for a start that would take
a stopped neighbour's pages, and *check* reports that. It says fails where a
cgroup's limit would kill the server later, and where the kernel would refuse
the segment in ordinary memory too.

It covers the settings and libraries that the server reads before it maps its
segment. It does not cover pg_hba.conf, Debian's start.conf, certificates,
a port that is taken, a full disk or damaged data. It knows a cgroup's limit and a NUMA binding only from
the running server, or from the caller of *ask*.

The start may go better than forecast where the size is an estimate, or a NUMA
host's pool is below what is in use.

# STARTS THAT ASK

At boot, hugekeep runs before every ordinary service and before the kubelet.
It passes over clusters on paths that are not mounted yet or are on the
network. Those ask when they start.

Drop-ins make the units postgresql, postgresql@NAME and postgresql-NN ask for
their cluster's pages before each start. The answer never fails a start, and
delays it by HUGEKEEP_TIMEOUT at most. For another unit, add this:

```
[Unit]
Wants=hugekeep.service hugekeep.socket
After=hugekeep.socket

[Service]
ExecStartPre=-hugekeep ask --reserve --cluster %n
```

The init script for sysvinit and OpenRC starts before postgresql, patroni and
the kubelet. This line makes any script ask:

```
hugekeep ask --reserve -D "$PGDATA" || true
```

If hugekeep hangs at boot, systemd goes on after 30 s, and the init scripts
after 100 s. While the kernel is still making pages, the boot waits 90 s at
most.

# PAGES ON DEMAND

The kernel can make up to nr_overcommit_hugepages pages during a start. The
daemon raises that number while the pool does not cover a cluster. That costs no
memory until a server maps the pages, which then become part of the pool.

For a cluster that runs on small pages or does not start at boot, it allows
what that cluster needs. After a change to a config, and while a data
directory is empty or being filled, it allows all that *max_memory* and
*keep_available* leave. It does the same in the default pool while a unit with
patroni in its name is active and no member is known, unless discovery is off.
Each instance of patroni@ counts as a member of its own.

Your own value of nr_overcommit_hugepages comes back when the daemon stops; if
it was killed, at the daemon's next start, *apply* or *release*.

Nothing is allowed while a container's server could map the pages and die of
SIGBUS, and *check* says so. *on_demand = always* overrides that. While a
cluster is refused for its neighbour's sake, only needs that are known and
fit are allowed.

# A POOL THAT IS LOWERED

sysctl --system and tuned apply a stale vm.nr_hugepages again. A running
server keeps its pages. But after a backend's crash it frees them and maps
them again, and the kernel would not give them back.

The daemon at once allows the lost pages on demand, and then makes the pool
whole. If a container lowers the pool, the daemon takes up to a second to
notice, and a crash in that second is not covered.

After five repairs with less than ten minutes between them, the daemon backs off
for 2 to 64 minutes.

# WHAT THE DAEMON DOES BY ITSELF

When a config changes, the daemon grows the pool only while a quarter of RAM
stays available. It does not grow it for a server on small pages, whose memory
would be taken twice, or to replace what another holder took. *apply* does all
of these, and a cluster that asks gets its own pages.

After *return_after*, the daemon gives back the pages that a cluster has neither
mapped nor needs for its next start. It also gives back a deleted cluster's. One
that cannot be seen or sized, or whose file system is unmounted, keeps its
pages.

On a NUMA host the kernel reserves pages for the whole machine. hugekeep
counts the free pages of a cluster's nodes, and cannot know where other
holders' untouched pages will land. Pages on demand all come from one node, and
a server that is bound to some nodes cannot count on them. The next *apply*
spreads those that are free, unless the pool was set by hand or a server has been
bound in this boot.

# SEE ALSO

*hugekeep*(8), *hugekeep.conf*(5), *libhugekeep*(7)
