# Packs a tree that is already built; `make rpm` builds it and defines the macros used here.

# Nothing links against the library, whose symbol versions are only copies of glibc's.
%global __provides_exclude GLIBC

Name: spinshim
Version: %{staged_version}
Release: 1%{?dist}
Summary: Profile and swap the locks of unmodified programs
License: MIT
Requires: %{capstone}()(64bit)
Suggests: libunwind, elfutils-debuginfod-client

%description
A library to preload, which records who waits for which lock and can replace
how they wait, and a command that names the holders, explains hangs, keeps a
history and runs A/B tests. It knows PostgreSQL's locks.

%install
mkdir -p '%{buildroot}'
cp -a '%{staged}/usr' '%{buildroot}'
cd '%{buildroot}/usr'
gzip -9n share/man/man1/spinshim.1
# rpmbuild looks for dependencies only in executable files.
chmod 755 lib64/libspinshim.so

# The recorder must be of the library's release, and must not outlive its package.
%post
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload && systemctl try-restart spinshim.service || true
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now spinshim.service || true
fi

%files
%defattr(-,root,root,755)
/usr/bin/spinshim
/usr/lib/systemd/system/spinshim.service
/usr/lib64/libspinshim.so
/usr/lib64/spinshim
/usr/share/bash-completion/completions/spinshim
%doc /usr/share/man/man1/spinshim.1.gz
%doc /usr/share/doc/spinshim
