<?xml version="1.0" encoding="utf-8"?>
<executable>
  <title>Shift</title>
  <description>Exercises every kind of CLI output.</description>
  <parameters>
    <label>All</label>
    <description>All parameters</description>
    <image><name>image</name><label>Image</label><longflag>image</longflag><channel>input</channel><description>In</description></image>
    <double-vector><name>offset</name><label>Offset</label><longflag>offset</longflag><default>0,0,0</default><description>LPS</description></double-vector>
    <string><name>mode</name><label>Mode</label><longflag>mode</longflag><default>work</default><description>work, hang, fail or crash</description></string>
    <image><name>doubled</name><label>Doubled</label><longflag>doubled</longflag><channel>output</channel><description>Out</description></image>
    <transform fileExtensions=".h5"><name>transform</name><label>Transform</label><longflag>transform</longflag><channel>output</channel><description>Out</description></transform>
    <pointfile fileExtensions=".mrk.json" coordinateSystem="lps"><name>points</name><label>Points</label><longflag>points</longflag><channel>output</channel><description>Out</description></pointfile>
    <table fileExtensions=".tsv"><name>table</name><label>Table</label><longflag>table</longflag><channel>output</channel><description>Out</description></table>
    <double><name>total</name><label>Total</label><channel>output</channel><default>0</default><description>Out</description></double>
  </parameters>
</executable>
