# Scrapes `spinshim serve` on this machine. For a fleet, list each machine's address.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: spinshim
    static_configs:
      - targets: ["127.0.0.1:9777"]
