#!/usr/bin/env bash
# Fills a folder with all that the image holds: both programs, their libraries, CA certificates and one user.
set -euo pipefail
binaries=$1 root=$2

for program in scaleplan scaleplan-actuator; do
  install -D --strip "$binaries/$program" "$root/usr/local/bin/$program"
  ldd "$binaries/$program" | grep -o '/[^ ]*' | while read -r library; do
    install -D "$library" "$root$library"
  done
done
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
echo 'scaleplan:x:65532:65532::/:/sbin/nologin' > "$root/etc/passwd"
echo 'scaleplan:x:65532:' > "$root/etc/group"
