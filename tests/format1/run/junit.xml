<?xml version='1.0' encoding='utf-8'?>
<testsuites name="conformance" tests="10" failures="1" errors="0" skipped="1">
  <testsuite name="seeded:SpecialsAreText" tests="5" failures="1" errors="0" skipped="0">
    <testcase classname="seeded:SpecialsAreText" name="special.never-text [generated]">
      <failure message="allowed: text-fits">seeded:SpecialsAreText: special.never-text (allowed: text-fits) [MUST]
  Constraint  json schema {"type": "string"}
  Stop ids    special '&lt;eos&gt;' (256); told to the tokenizer
  Steps       new matcher
              accept '"' (34)
              mask
  Expected    special token '&lt;|im_start|&gt;' (257) is masked after '"'
  Observed    the mask allows it
  It needs    a token whose text would be legal here
  Witness     The tokenizer itself says what that id is. No reference is involved.
  Remedy      When loading a tokenizer, leave the added tokens marked `special` out of the text vocabulary.
  Script      findings/seeded-SpecialsAreText-1.0-special.never-text-allowed-text-fits.py
  Case        findings/seeded-SpecialsAreText-1.0-special.never-text-allowed-text-fits.json</failure>
    </testcase>
    <testcase classname="seeded:SpecialsAreText" name="special.padding-masked [generated]" />
    <testcase classname="seeded:SpecialsAreText" name="special.tail-bits-clear [generated]" />
    <testcase classname="seeded:SpecialsAreText" name="special.added-is-text [generated]" />
    <testcase classname="seeded:SpecialsAreText" name="special.bad-id-refused [generated]" />
  </testsuite>
  <testsuite name="seeded:TailBitsSet" tests="5" failures="0" errors="0" skipped="1">
    <testcase classname="seeded:TailBitsSet" name="special.never-text [generated]" />
    <testcase classname="seeded:TailBitsSet" name="special.padding-masked [generated]" />
    <testcase classname="seeded:TailBitsSet" name="special.tail-bits-clear [generated]">
      <skipped message="known, or a SHOULD: set" />
    </testcase>
    <testcase classname="seeded:TailBitsSet" name="special.added-is-text [generated]" />
    <testcase classname="seeded:TailBitsSet" name="special.bad-id-refused [generated]" />
  </testsuite>
</testsuites>
