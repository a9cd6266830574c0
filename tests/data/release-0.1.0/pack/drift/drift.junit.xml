<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="lockstep drift" tests="8" failures="0">
  <testsuite name="reports/2-cpu-native (cpu)" tests="8" failures="0" errors="0">
    <testcase classname="reports/2-cpu-native (cpu)" name="ratio">
      <system-out>reference 1.324501, candidate 1.324502: a drift of 2.465e-07 against a band of 5e-05</system-out>
    </testcase>
    <testcase classname="reports/2-cpu-native (cpu)" name="baseline_preview_perplexity">
      <system-out>reference 379.141189, candidate 379.141224: a drift of 9.229e-06% against a band of 0.002%</system-out>
    </testcase>
    <testcase classname="reports/2-cpu-native (cpu)" name="baseline_final_perplexity">
      <system-out>reference 353.378939, candidate 353.378933: a drift of 1.692e-06% against a band of 0.002%</system-out>
    </testcase>
    <testcase classname="reports/2-cpu-native (cpu)" name="subject_preview_perplexity">
      <system-out>reference 465.771011, candidate 465.770929: a drift of 1.769e-05% against a band of 0.002%</system-out>
    </testcase>
    <testcase classname="reports/2-cpu-native (cpu)" name="subject_final_perplexity">
      <system-out>reference 468.050858, candidate 468.050937: a drift of 1.692e-05% against a band of 0.002%</system-out>
    </testcase>
    <testcase classname="reports/2-cpu-native (cpu)" name="worst_window">
      <system-out>reference 6.077945, candidate 6.077946: a drift of 6.46e-07 nats against a band of 0.0001 nats; baseline, window 2 (preview set)</system-out>
    </testcase>
    <testcase classname="reports/2-cpu-native (cpu)" name="worst_token">
      <system-out>reference 6.516366, candidate 6.516373: a drift of 6.676e-06 nats against a band of 0.001 nats; subject, window 3 (final set) at token 8</system-out>
    </testcase>
    <testcase classname="reports/2-cpu-native (cpu)" name="token_rms">
      <system-out>reference 0.000000, candidate 0.000002: a drift of 1.754e-06 nats against a band of 0.0002 nats</system-out>
    </testcase>
    <system-out>Reference: reports/1-cpu-exact (cpu)
lockstep.numerics: exact -&gt; native
lockstep.arithmetic: 1 -&gt; not set
lockstep.platform.exact_kernels: avx2 -&gt; not set
</system-out>
  </testsuite>
</testsuites>
