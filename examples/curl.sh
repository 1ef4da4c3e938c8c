#!/usr/bin/env bash
# A blinded trial over HTTP, from start to emergency unblinding. Usage: curl.sh [PORT]
set -euo pipefail
port=${1:-8000}
folder=$(mktemp -d)
cd "$folder"

cat >protocol.toml <<'END'
name = "sepsis-3"
size = 100
arms = ["placebo", "drug"]
blinded = true
policy = { name = "blocks" }
factors = { site = ["Leeds", "York"] }
END
trialalloc init protocol.toml

issue() { trialalloc token issue "$@" --reason "On the delegation log" | sed -n 1p; }
nurse=$(issue nurse-7 --role recruiter --site Leeds)
assessor=$(issue assessor-2 --role assessor)
pharmacist=$(issue pharmacy-leeds --role pharmacist --site Leeds)
monitor=$(issue monitor-1 --role monitor)

trialalloc serve --port "$port" 2>server.log &
trap 'kill $!; wait; rm -r "$folder"' EXIT
server=http://127.0.0.1:$port
curl --silent --noproxy '*' --retry 60 --retry-delay 1 --retry-connrefused "$server/health"

# ask TOKEN ROUTE [BODY]. The token goes by standard input, where other users cannot see it.
ask() {
    printf '\n%s: ' "$2"
    curl --silent --show-error --noproxy '*' --header @- ${3:+--json "$3"} \
        "$server/trials/sepsis-3/$2" <<<"Authorization: Bearer $1"
}
ask "$nurse" allocations '{"participant": "P001"}'
ask "$nurse" allocations '{"participant": "P002", "factors": {"site": "York"}}' # refused
ask "$pharmacist" dispensing '{"reason": "Packing for P001"}'
ask "$assessor" outcomes '{"participant": "P001", "outcome": "success"}'
ask "$pharmacist" unblindings '{"participant": "P001", "reason": "Suspected overdose"}'
ask "$monitor" status
ask "$monitor" status '{"reason": "Curious"}' # refused
ask "$monitor" verifications '{}'
echo
