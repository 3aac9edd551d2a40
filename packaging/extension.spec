# Packs a tree that is already built; `make rpm-extension` builds it and defines the macros used here.

# The module is for the server alone.
%global __provides_exclude spinshim\\.so

Name: spinshim-postgresql%{major}
Version: %{staged_version}
Release: 1%{?dist}
Summary: SQL views of the locks that PostgreSQL %{major} waits for
License: MIT
# The server's package has different names in different repositories, so it is not required.
Requires: spinshim >= %{version}

%description
Shows which queries and relations wait, who holds the locks, and what to do
about it. It can be loaded without restarting the server.

%install
mkdir -p '%{buildroot}'
cp -a '%{staged}/.' '%{buildroot}'
find '%{buildroot}' ! -type d -printf '"/%%P"\n' >'%{_topdir}/files'

%files -f %{_topdir}/files
%defattr(-,root,root)
