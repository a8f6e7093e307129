<?xml version="1.0" encoding="utf-8"?>
<!-- Written by scripts/write_interfaces.py from the declarations in gaussiandir/commands. Edit those. -->
<executable>
  <category>Registration.GaussianDIR Batch</category>
  <title>Dense Deformation Training</title>
  <description>Trains or fine-tunes a Dense Deformation Network. The same parameters resume a stopped training. Parent transforms of the inputs are ignored. Research software, not a medical device.</description>
  <version>0.1.0</version>
  <license>Apache-2.0</license>
  <contributor>The GaussianDIR contributors</contributor>
  <parameters>
    <label>Inputs</label>
    <description>Volumes of one kind of tissue. Give a volume, a list or both.</description>
    <image>
      <name>volume</name>
      <label>Volume</label>
      <description>A volume to train on.</description>
      <longflag>volume</longflag>
      <channel>input</channel>
    </image>
    <file>
      <name>volumeList</name>
      <label>Volume list</label>
      <description>More volumes, as UTF-8 text with one path a line.</description>
      <longflag>volumeList</longflag>
      <channel>input</channel>
    </file>
    <string>
      <name>voxelSize</name>
      <label>Voxel size</label>
      <description>Of TIFF or OME-Zarr, in place of what it states: in micrometres unless a unit follows, as in 6.45,6.45,10.</description>
      <longflag>voxelSize</longflag>
      <channel>input</channel>
    </string>
    <string>
      <name>fineTune</name>
      <label>Start from</label>
      <description>A model to fine-tune, or dense for the shipped one.</description>
      <longflag>fineTune</longflag>
      <channel>input</channel>
    </string>
    <string>
      <name>compareWith</name>
      <label>Compare with</label>
      <description>A model that the new one has to beat; for a new network, the shipped one by default.</description>
      <longflag>compareWith</longflag>
      <channel>input</channel>
    </string>
  </parameters>
  <parameters>
    <label>Outputs</label>
    <description>The model is needed.</description>
    <file fileExtensions=".safetensors">
      <name>outputModel</name>
      <label>New model</label>
      <description>The safetensors file to write. The loss plot and a checkpoint go beside it.</description>
      <longflag>outputModel</longflag>
      <channel>output</channel>
    </file>
    <file fileExtensions=".json">
      <name>outputReport</name>
      <label>Report file</label>
      <description>The settings and losses, as JSON.</description>
      <longflag>outputReport</longflag>
      <channel>output</channel>
    </file>
  </parameters>
  <parameters>
    <label>Saving</label>
    <description>When to write the outputs.</description>
    <boolean>
      <name>overwrite</name>
      <label>Replace</label>
      <description>Replace output that exists. Other files stay.</description>
      <longflag>overwrite</longflag>
      <default>false</default>
    </boolean>
  </parameters>
  <parameters>
    <label>Computer</label>
    <description>Where the work is done.</description>
    <string>
      <name>memory</name>
      <label>Memory</label>
      <description>The most memory to use in all (default 4GiB).</description>
      <longflag>memory</longflag>
    </string>
    <string>
      <name>temporaryFolder</name>
      <label>Temporary folder</label>
      <description>For files that go at the end, unless the process is killed.</description>
      <longflag>temporaryFolder</longflag>
    </string>
  </parameters>
  <parameters advanced="true">
    <label>Settings</label>
    <description>A setting that is left empty has its default.</description>
    <string-enumeration>
      <name>device</name>
      <label>Device</label>
      <description>Where a network runs; auto takes a CUDA GPU if there is one (default auto).</description>
      <longflag>device</longflag>
      <default>auto</default>
      <element>auto</element>
      <element>cpu</element>
      <element>cuda</element>
    </string-enumeration>
    <string>
      <name>threads</name>
      <label>Threads</label>
      <description>Most CPU threads to use (default auto).</description>
      <longflag>threads</longflag>
    </string>
    <string>
      <name>seed</name>
      <label>Seed</label>
      <description>The same seed and thread count give the same result (default 0).</description>
      <longflag>seed</longflag>
    </string>
    <string-enumeration>
      <name>architecture</name>
      <label>Architecture</label>
      <description>Our network, its U-Net baseline, or the paper's as published (default dense).</description>
      <longflag>architecture</longflag>
      <default>dense</default>
      <element>dense</element>
      <element>voxelmorph</element>
      <element>paper</element>
    </string-enumeration>
    <string-enumeration>
      <name>prealign</name>
      <label>Prealign</label>
      <description>How the volumes are aligned to the first one (default affine).</description>
      <longflag>prealign</longflag>
      <default>affine</default>
      <element>affine</element>
      <element>gaussian</element>
      <element>none</element>
    </string-enumeration>
    <string>
      <name>steps</name>
      <label>Steps</label>
      <description>Optimisation steps (default 3000).</description>
      <longflag>steps</longflag>
    </string>
    <string>
      <name>minutes</name>
      <label>Minutes</label>
      <description>Train for this long, whatever the steps (minutes; default auto).</description>
      <longflag>minutes</longflag>
    </string>
    <string>
      <name>patch</name>
      <label>Patch</label>
      <description>Side of a training patch (voxels; default 64).</description>
      <longflag>patch</longflag>
    </string>
    <string>
      <name>batchSize</name>
      <label>Batch size</label>
      <description>Patches in each step (patches; default 2).</description>
      <longflag>batchSize</longflag>
    </string>
    <string>
      <name>rate</name>
      <label>Rate</label>
      <description>Highest learning rate; auto is lower when fine-tuning (default auto).</description>
      <longflag>rate</longflag>
    </string>
    <string>
      <name>smoothness</name>
      <label>Smoothness</label>
      <description>Weight of the diffusion loss, where the warp is not known (default 0.2).</description>
      <longflag>smoothness</longflag>
    </string>
    <string>
      <name>edgeShare</name>
      <label>Edge share</label>
      <description>Canny edges that a patch needs, if a third have them (of a patch; default 0.1).</description>
      <longflag>edgeShare</longflag>
    </string>
    <string>
      <name>generated</name>
      <label>Generated</label>
      <description>How many come from generated tissue (of the patches; default 0.0).</description>
      <longflag>generated</longflag>
    </string>
  </parameters>
  <parameters>
    <label>Verdict</label>
    <description>Filled in when the work ends.</description>
    <double>
      <name>validationLoss</name>
      <label>Validation loss</label>
      <description>After the last step.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>errorLeft</name>
      <label>Error left</label>
      <description>The share of known warps that the network does not undo.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <string>
      <name>improved</name>
      <label>Improved</label>
      <description>yes if it leaves less error than its start and the other model.</description>
      <channel>output</channel>
    </string>
  </parameters>
</executable>
