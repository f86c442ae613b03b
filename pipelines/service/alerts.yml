# Prometheus rules for `beam-correl cluster --serve`, scraped as the job "beam-correl".
groups:
  - name: beam-correl-job
    rules:
      - alert: BeamCorrelDown
        expr: up{job="beam-correl"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "beam-correl at {{ $labels.instance }} does not answer"
      - alert: BeamCorrelInputStalled
        expr: beam_correl_input_stalled == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "beam-correl at {{ $labels.instance }} gets no input"
      - alert: BeamCorrelInputLost
        expr: increase(beam_correl_rejected_total{reason="lost"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Input was gone before beam-correl at {{ $labels.instance }} could read it"
      - alert: BeamCorrelRejectingRecords
        expr: >
          sum without (reason) (rate(beam_correl_rejected_total[15m]))
          > 0.01 * rate(beam_correl_input_values_total[15m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "beam-correl at {{ $labels.instance }} rejects over 1% of its input"
      - alert: BeamCorrelEventsWaiting
        expr: beam_correl_events_waiting > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "beam-correl at {{ $labels.instance }} cannot send its events"

  # Leave this group out if the job has --events-to alertmanager://..., which raises the same alerts.
  - name: beam-correl-streams
    rules:
      - alert: BeamCorrelStreamBroken
        expr: beam_correl_stream_state{state=~"detached|stuck|silent"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.state }}: {{ $labels.stream }}"
