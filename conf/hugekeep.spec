# The systemd macros are optional so that Debian's rpmbuild, which lacks them, builds this too.
%{!?_unitdir:%global _unitdir /usr/lib/systemd/system}

Name:           hugekeep
Version:        0.2.0
Release:        1%{?dist}
Summary:        Huge pages for PostgreSQL, sized exactly and reserved at boot
License:        MIT
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc make scdoc systemd-rpm-macros
BuildRequires:  pkgconfig(inih) pkgconfig(jansson) pkgconfig(libseccomp) pkgconfig(libsystemd)
BuildRequires:  gawk pkgconfig(cmocka)
Requires(pre):  /usr/sbin/useradd

%description
hugekeep finds a host's PostgreSQL clusters, asks each server binary how much
shared memory it will map, and keeps the kernel's huge page pool at that size:
before the first cluster starts, and again whenever a config changes.

%prep
%setup -q

%build
%{?set_build_flags}
%make_build

%install
INITSCRIPT=none %make_install PREFIX=%{_prefix} UNITDIR=%{_unitdir}

%check
%{?set_build_flags}
%make_build check

%pre
getent passwd hugekeep >/dev/null ||
    useradd --system --user-group --home-dir /nonexistent --shell /sbin/nologin hugekeep || :

# Not systemd's macros, so that the scriptlets are the same wherever the package is built. A cluster's unit
# starts hugekeep whatever the presets say.
%post
if [ "$1" = 1 ] && [ -x /usr/bin/systemctl ]; then
    systemctl --no-reload preset hugekeep.service hugekeep.socket || :
fi
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%preun
if [ "$1" = 0 ] && [ -x /usr/bin/systemctl ]; then
    systemctl --no-reload disable hugekeep.service hugekeep.socket hugekeep-metrics.timer || :
    [ ! -d /run/systemd/system ] || systemctl stop hugekeep.service hugekeep.socket hugekeep-metrics.timer || :
fi
# Only unused pages go back: a running cluster keeps its own.
if [ "$1" = 0 ] && [ -d /run/hugekeep ]; then
    %{_bindir}/hugekeep release || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    [ "$1" = 0 ] || systemctl try-restart hugekeep.service || :
fi

%files
%license LICENSE
%doc docs/*.md docs/*.svg
%{_bindir}/hugekeep
%{_prefix}/lib/hugekeep/
%{_prefix}/lib/sysusers.d/hugekeep.conf
%{_unitdir}/hugekeep*
%{_unitdir}/*.service.d/
%dir /etc/hugekeep
%dir /etc/hugekeep/hugekeep.conf.d
%config(noreplace) /etc/hugekeep/hugekeep.conf
%dir /var/lib/hugekeep
%{_mandir}/man*/*hugekeep*
%{_datadir}/bash-completion/
%{_datadir}/zsh/
%{_datadir}/hugekeep/
