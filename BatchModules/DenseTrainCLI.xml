<?xml version="1.0" encoding="utf-8"?>
<!-- Written by scripts/write_batch_xml.py from gaussiandir/cli/batch_dense_parameters.py. Edit that instead. -->
<executable>
  <category>Registration</category>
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
      <description>UTF-8 text with one path a line.</description>
      <longflag>volumeList</longflag>
      <channel>input</channel>
    </file>
    <string>
      <name>voxelSize</name>
      <label>Voxel size</label>
      <description>In micrometres, for TIFF or OME-Zarr that states none.</description>
      <longflag>voxelSize</longflag>
      <channel>input</channel>
    </string>
    <string>
      <name>fineTune</name>
      <label>Fine-tune</label>
      <description>A model to start from, or dense for the shipped one.</description>
      <longflag>fineTune</longflag>
      <channel>input</channel>
    </string>
  </parameters>
  <parameters>
    <label>Outputs</label>
    <description>The loss plot and the checkpoint go beside the model.</description>
    <file fileExtensions=".safetensors">
      <name>outputModel</name>
      <label>Model</label>
      <description>The file to write.</description>
      <longflag>outputModel</longflag>
      <channel>output</channel>
    </file>
    <file fileExtensions=".json">
      <name>outputReport</name>
      <label>Report file</label>
      <description>Settings and losses.</description>
      <longflag>outputReport</longflag>
      <channel>output</channel>
    </file>
  </parameters>
  <parameters>
    <label>Saving</label>
    <description>When to write the outputs.</description>
    <boolean>
      <name>overwrite</name>
      <label>Replace files</label>
      <description>Replace output files that exist.</description>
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
      <description>The most to use in all. Default: 4GiB.</description>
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
      <description>Where the network runs; auto takes a CUDA GPU if there is one. Default: auto.</description>
      <longflag>device</longflag>
      <default>auto</default>
      <element>auto</element>
      <element>cpu</element>
      <element>cuda</element>
    </string-enumeration>
    <string>
      <name>threads</name>
      <label>Threads</label>
      <description>Most CPU threads to use: a whole number from 1 to 1024. Default: auto.</description>
      <longflag>threads</longflag>
    </string>
    <string>
      <name>seed</name>
      <label>Seed</label>
      <description>The same seed and thread count give the same result: a whole number from 0 to 4294967295. Default: 0.</description>
      <longflag>seed</longflag>
    </string>
    <string-enumeration>
      <name>architecture</name>
      <label>Architecture</label>
      <description>The paper's network, or its U-Net baseline. Default: dense.</description>
      <longflag>architecture</longflag>
      <default>dense</default>
      <element>dense</element>
      <element>voxelmorph</element>
    </string-enumeration>
    <string-enumeration>
      <name>prealign</name>
      <label>Prealign</label>
      <description>How the volumes are aligned to the first one. Default: affine.</description>
      <longflag>prealign</longflag>
      <default>affine</default>
      <element>affine</element>
      <element>gaussian</element>
      <element>none</element>
    </string-enumeration>
    <string>
      <name>steps</name>
      <label>Steps</label>
      <description>Optimisation steps: a whole number from 1 to 10000000. Default: 3000.</description>
      <longflag>steps</longflag>
    </string>
    <string>
      <name>minutes</name>
      <label>Minutes</label>
      <description>Train for this long, whatever the steps: a number from 0.01 to 1000000 (minutes). Default: auto.</description>
      <longflag>minutes</longflag>
    </string>
    <string>
      <name>patch</name>
      <label>Patch</label>
      <description>Side of a training patch: a whole number from 24 to 256 (voxels). Default: 48.</description>
      <longflag>patch</longflag>
    </string>
    <string>
      <name>batchSize</name>
      <label>Batch size</label>
      <description>Patches in each step: a whole number from 1 to 256 (patches). Default: 2.</description>
      <longflag>batchSize</longflag>
    </string>
    <string>
      <name>rate</name>
      <label>Rate</label>
      <description>Highest learning rate; auto is lower when fine-tuning: a number from 1e-07 to 1. Default: auto.</description>
      <longflag>rate</longflag>
    </string>
    <string>
      <name>smoothness</name>
      <label>Smoothness</label>
      <description>Weight of the diffusion loss: a number from 0 to 1000. Default: 0.2.</description>
      <longflag>smoothness</longflag>
    </string>
    <string>
      <name>edgeShare</name>
      <label>Edge share</label>
      <description>Canny edges that a patch needs, if a third have them: a number from 0 to 1 (of a patch). Default: 0.1.</description>
      <longflag>edgeShare</longflag>
    </string>
    <string>
      <name>generated</name>
      <label>Generated</label>
      <description>How many come from generated tissue: a number from 0 to 1 (of the patches). Default: 0.0.</description>
      <longflag>generated</longflag>
    </string>
  </parameters>
  <parameters>
    <label>Verdict</label>
    <description>Filled in when the training ends.</description>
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
  </parameters>
</executable>
