hugekeep.conf(5)

# NAME

hugekeep.conf - configuration of hugekeep

# SYNOPSIS

_/etc/hugekeep/hugekeep.conf_++
_/etc/hugekeep/hugekeep.conf.d/\*.conf_

# DESCRIPTION

These files are optional. *hugekeep plan* checks them and shows what would
change; a reload or *hugekeep apply* carries that out.

_hugekeep.conf_ is read first, then the drop-ins in the order of their names.
Both are looked for in _/etc/hugekeep_, _/run/hugekeep_,
_/usr/local/lib/hugekeep_ and _/usr/lib/hugekeep_, and of files with one name
only the first is read. So an empty file in _/etc_, or a link to _/dev/null_,
masks a package's. A later file overrides single keys, and an empty value brings
the default back.

An unknown key, a bad value, a key that one file sets twice and a file that
cannot be read are errors. Commands then change nothing, and the daemon goes on
with the last good config, also after a reboot.

# SYNTAX

A line is a *[section]* or *key = value*. No line continues another. *#* or
*;* starts a comment; in a path or in *options* it needs a blank before it,
and does not count inside quotes.

A _size_ is binary, and needs a unit unless it is 0: 512M, 512MB, 512 MiB,
512Mi, 3.7G. A _share_ is a percentage of RAM, with at most two decimals.
For *yes* and *no* you may also write true and false, on and off, or 1 and
0. A _path_ is absolute, and has at most 1023 bytes. Letter case matters
only in paths, in *options*, and in the names of sections, users and groups.

A pair of quotes around a whole value is removed. Inside them, double the
quote or put a backslash before it.

A file is UTF-8, with or without a byte order mark, and with any line ends.
Non-breaking spaces and curly quotes are read as plain ones, also in a path.
A file may have 1MB, and there may be 1024 sections of a kind.

# POOL SECTION

*max_memory* = _share_ or _size_
	The most that all pools together may take. The default is 75%.

*keep_available* = _share_ or _size_
	What growth leaves of the available memory. The default is 5%.

*adopt* = *no* | *yes*
	With *yes*, a pool that was there before hugekeep may be trimmed too. The
	default is *no*.

*follow* = *yes* | *no*
	Grow when a cluster's config changes, and repair what other tools change.
	The default is *yes*.

*observe* = *no* | *yes*
	With *yes*, the daemon writes nothing to the kernel, and logs what it would do.
	It answers a request to reserve as a question. Root's *hugekeep apply* still
	applies.

*return_after* = _duration_ | *never*
	How long the daemon waits before it gives back pages that a cluster no longer
	needs, such as 30s, 15min or 2h. The default is 15min. With *never*, they stay
	until *hugekeep apply*, as in release 0.1.0. So they do under *follow = no*.

*on_demand* = *pending* | *always* | *never*
	When the kernel may make pages during a start that did not ask. The default,
	*pending*, means while the pool does not cover a cluster that could start.
	*always* means for all the room that the limits leave. Under *follow = no* it
	never does.

*drop_caches* = *starting* | *always* | *never*
	When growth that falls short may drop clean page cache. The default,
	*starting*, means at boot, or for a stopped cluster that is asked for.

*nodes* = *all* | _list_
	The NUMA nodes to take pages from, such as 0-1 or 0,2. The highest is 63.
	After a change, *hugekeep apply* moves unused pages there.

# KERNEL SECTION

*thp* = *madvise* | *never* | *always* | *keep*
	The mode of transparent huge pages. The default is *madvise*.

*thp_shmem* = *advise* | *keep*
	The same for shared memory. The default, *advise*, replaces only the
	kernel's *never*, and changes nothing for programs that do not ask. It does
	nothing under *thp = never* or *thp = keep*.

*shm_group* = *auto* | _group_ | *keep*
	_vm.hugetlb_shm_group_, by name or number. The default, *auto*, is the
	clusters' one group, unless another is set already.

*keep* leaves a setting alone, and puts back what it was if hugekeep has changed
it in this boot.

# DISCOVERY SECTION

*enabled* = *yes* | *no*
	With *no*, only the configured clusters are served.

*users* = _user_...
	Whose clusters get pages, and who may ask for them: names or uids, with commas
	or blanks between. The default is postgres. An empty value names nobody. For
	EDB's server, add enterprisedb.

# CLUSTER SECTIONS

*[cluster* _name_*]* adds a cluster, or amends the discovered one of that name
or data directory. The same keys before any section describe the host's one
cluster, and never make a second.

*data_directory* = _path_
	The cluster's data directory. No two sections may have the same.

*postgresql_conf* = _path_
	Its config, where that is not in the data directory.

*postgres* = _path_
	The server binary.

*user* = _user_
	Whom it runs as. The default is the owner of the data directory.

*options* = _arguments_
	As on the server's command line, such as -c max_connections=500. They are
	split as a shell would, without expansion.

*shared_buffers* = _size_
	Plan for at least this, also before the cluster exists.

*extension_overhead* = _size_
	Room for extensions beyond those that are loaded, which are counted
	already. The default is 0.

*priority* = _number_
	Where not all fit, higher is served first. Among equals, the cluster that
	has grown gives way. The default is 0.

*enabled* = *yes* | *no*
	With *no*, the cluster gets no pages.

# RESERVE SECTIONS

*[reserve* _name_*]* keeps pages for something else: virtual machines, DPDK, pods.

*size* = _size_
	How much. It is required. 0 switches off a reserve from an earlier file.

*page_size* = _size_
	From which pool. The default is the kernel's.

# EXAMPLE

A whole config, whether or not PostgreSQL is installed yet:

```
shared_buffers = 8GB
extension_overhead = 300MB
```

# SEE ALSO

*hugekeep*(8), *hugekeep-clusters*(7)
