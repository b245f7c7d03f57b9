# Prometheus alert rules for reeflog. Each alert has a section of its name in runbook.md.
# They expect the scrape job to be named `reeflog`.
#
# `reeflog_unhealthy` is the verdict of `reeflog health`, which has already waited for the fault
# to last. So those rules need no `for`, and the two never disagree.
groups:
  - name: reeflog
    rules:
      - alert: ReeflogDown
        expr: up{job="reeflog"} == 0 or absent(up{job="reeflog"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The journal process does not answer.

      - alert: ReeflogJournalStalled
        expr: reeflog_unhealthy{cause="journal_stalled"} == 1
        labels: {severity: critical}
        annotations:
          summary: The journal process runs, but writes nothing.

      - alert: ReeflogJournalAhead
        expr: reeflog_unhealthy{cause="journal_ahead"} == 1
        labels: {severity: critical}
        annotations:
          summary: The journal took a wrong reply for the finalized slot, and needs mending.

      - alert: ReeflogDiskLow
        expr: reeflog_unhealthy{cause="disk_low"} == 1
        labels: {severity: critical}
        annotations:
          summary: The journal's disk is nearly full.

      - alert: ReeflogDiskFilling
        expr: predict_linear(reeflog_disk_free_bytes[6h], 24 * 3600) < 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: At this rate the journal's disk is full within a day.

      - alert: ReeflogWalGrowing
        expr: reeflog_unhealthy{cause="wal_growing"} == 1
        labels: {severity: warning}
        annotations:
          summary: A reader keeps the journal's write-ahead log from being emptied.

      - alert: ReeflogServiceMissing
        expr: reeflog_workers == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No {{ $labels.role }} is running.

      - alert: ReeflogNodeUnreachable
        expr: reeflog_unhealthy{cause="node_unreachable"} == 1
        labels: {severity: critical}
        annotations:
          summary: No endpoint answers, so nothing is being proven.

      - alert: ReeflogEndpointBenched
        expr: reeflog_endpoint_benched == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Endpoint {{ $labels.endpoint }} is failing, behind or of another cluster.

      - alert: ReeflogEndpointUnsound
        expr: increase(reeflog_log_lines_total{name="endpoint.unsound"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: An endpoint's listing left out finalized transactions.

      - alert: ReeflogBudgetShort
        expr: reeflog_unhealthy{cause="budget_short"} == 1
        labels: {severity: warning}
        annotations:
          summary: The rate budget cannot pay for the audit of every address.

      - alert: ReeflogStreamStalled
        expr: reeflog_unhealthy{cause="stream_stalled"} == 1
        labels: {severity: warning}
        annotations:
          summary: A stream is down or keeps failing, so events may come late.

      - alert: ReeflogStreamRefused
        expr: reeflog_unhealthy{cause="stream_refused"} == 1
        labels: {severity: warning}
        annotations:
          summary: A provider refuses to stream some of the addresses.

      - alert: ReeflogTipStalled
        expr: reeflog_unhealthy{cause="tip_stalled"} == 1
        labels: {severity: critical}
        annotations:
          summary: No endpoint reports a newer finalized slot.

      - alert: ReeflogGapUnreachable
        expr: reeflog_unhealthy{cause="gap_unreachable"} == 1
        labels: {severity: critical}
        annotations:
          summary: No endpoint keeps the slots of an open gap.

      - alert: ReeflogHistoryUnreachable
        expr: reeflog_unhealthy{cause="history_unreachable"} == 1
        labels: {severity: warning}
        annotations:
          summary: No endpoint keeps a history that was asked for.

      - alert: ReeflogSuspectUndecided
        expr: reeflog_unhealthy{cause="suspect_undecided"} == 1
        labels: {severity: warning}
        annotations:
          summary: An event is in doubt, and no endpoint gives evidence either way.

      - alert: ReeflogProofLagging
        expr: reeflog_unhealthy{cause="proof_lagging"} == 1
        labels: {severity: warning}
        annotations:
          summary: Finalized slots are not being proven in time.

      - alert: ReeflogBacklogGrowing
        expr: reeflog_unhealthy{cause="backlog_growing"} == 1
        labels: {severity: warning}
        annotations:
          summary: Transactions are owed faster than they are fetched.

      - alert: ReeflogPayloadStuck
        expr: reeflog_unhealthy{cause="payload_stuck"} == 1
        labels: {severity: critical}
        annotations:
          summary: One owed payload holds back every consumer that wants logs.

      - alert: ReeflogPayloadUnavailable
        expr: reeflog_unhealthy{cause="payload_unavailable"} == 1
        labels: {severity: warning}
        annotations:
          summary: Some events have no payload, and no endpoint can give it.

      - alert: ReeflogTargetBlocked
        expr: reeflog_unhealthy{cause="target_blocked"} == 1
        labels: {severity: warning}
        annotations:
          summary: A webhook target keeps failing.

      - alert: ReeflogConsumerStalled
        expr: reeflog_unhealthy{cause="consumer_stalled"} == 1
        labels: {severity: warning}
        annotations:
          summary: A consumer has rows waiting, and its cursor does not move.

      - alert: ReeflogDeadLetters
        expr: reeflog_webhook_dead_letters > 0
        labels: {severity: warning}
        annotations:
          summary: Webhook target {{ $labels.target }} has dead letters.

      - alert: ReeflogRollback
        expr: increase(reeflog_rollbacks_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: A finalized event was retracted.

      - alert: ReeflogBalanceBroken
        expr: reeflog_unhealthy{cause="balance_broken"} == 1
        labels: {severity: critical}
        annotations:
          summary: A watched balance changed with no known transaction.

      - alert: ReeflogLoopCrashed
        expr: increase(reeflog_log_lines_total{name="loop.crashed"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A pass of the journal raised an exception.
