<?xml version="1.0" encoding="utf-8"?>
<!-- Written by scripts/write_interfaces.py from the declarations in gaussiandir/commands. Edit those. -->
<executable>
  <category>Registration.GaussianDIR Batch</category>
  <title>Retina Registration Batch</title>
  <description>Registration of two fundus photographs. Parent transforms of the inputs are ignored. Research software, not a medical device.</description>
  <version>0.1.0</version>
  <license>Apache-2.0</license>
  <contributor>The GaussianDIR contributors</contributor>
  <parameters>
    <label>Inputs</label>
    <description>Two photographs of one eye, each a colour or grey volume of one slice. Parent transforms are ignored.</description>
    <image type="any" fileExtensions=".nrrd">
      <name>fixedVolume</name>
      <label>Fixed photograph</label>
      <description>The photograph that stays where it is. As a file: JPEG, PNG or TIFF; colour or grey; 8 or 16 bits.</description>
      <longflag>fixedVolume</longflag>
      <channel>input</channel>
    </image>
    <image type="any" fileExtensions=".nrrd">
      <name>movingVolume</name>
      <label>Moving photograph</label>
      <description>The one that is warped onto it.</description>
      <longflag>movingVolume</longflag>
      <channel>input</channel>
    </image>
  </parameters>
  <parameters>
    <label>Method</label>
    <description>A model that is named on the Hugging Face hub is downloaded from there, as is retinaregnet's default.</description>
    <string-enumeration>
      <name>method</name>
      <label>Method</label>
      <description>The pipeline; all but gaussian need torch (default gaussian).</description>
      <longflag>method</longflag>
      <default>gaussian</default>
      <element>gaussian</element>
      <element>retinaregnet</element>
      <element>eyeliner</element>
      <element>geoformer</element>
    </string-enumeration>
    <string-enumeration>
      <name>lastFit</name>
      <label>Last fit</label>
      <description>What geoformer fits to its matches; the paper's is the homography (default quadratic).</description>
      <longflag>lastFit</longflag>
      <default>quadratic</default>
      <element>quadratic</element>
      <element>homography</element>
    </string-enumeration>
    <string-enumeration>
      <name>device</name>
      <label>Device</label>
      <description>Where networks run; auto takes a GPU if there is one (default auto).</description>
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
    <string>
      <name>model</name>
      <label>Model</label>
      <description>In place of the method's network: a weights file; for retinaregnet, a folder or a name on the Hugging Face hub.</description>
      <longflag>model</longflag>
    </string>
    <string>
      <name>matcher</name>
      <label>Matcher</label>
      <description>SuperPoint with LightGlue, for eyeliner: a folder, or a name on the Hugging Face hub.</description>
      <longflag>matcher</longflag>
    </string>
  </parameters>
  <parameters>
    <label>Outputs</label>
    <description>Choose at least one. Nothing is written if there is no reliable match.</description>
    <string>
      <name>resultFolder</name>
      <label>Result folder</label>
      <description>Gets the transform in pixels, the warped photograph, a mosaic and the matches.</description>
      <longflag>resultFolder</longflag>
      <channel>output</channel>
    </string>
    <transform fileExtensions=".h5">
      <name>outputTransform</name>
      <label>Transform</label>
      <description>An .h5 file from fixed points to moving points. In Slicer, it aligns the moving volume that is put under it.</description>
      <longflag>outputTransform</longflag>
      <channel>output</channel>
    </transform>
    <image type="any" fileExtensions=".nrrd">
      <name>outputVolume</name>
      <label>Warped photograph</label>
      <description>The moving photograph on the fixed one's pixels. Choose a vector volume for colour.</description>
      <longflag>outputVolume</longflag>
      <channel>output</channel>
    </image>
    <file fileExtensions=".csv">
      <name>outputMatches</name>
      <label>Matches file</label>
      <description>The matched points, in pixels, as CSV.</description>
      <longflag>outputMatches</longflag>
      <channel>output</channel>
    </file>
    <file fileExtensions=".json">
      <name>outputReport</name>
      <label>Report file</label>
      <description>The verdict, settings and timings, as JSON.</description>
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
    <boolean>
      <name>identifiers</name>
      <label>Store paths</label>
      <description>Store the inputs' paths, which may name the patient.</description>
      <longflag>identifiers</longflag>
      <default>false</default>
    </boolean>
  </parameters>
  <parameters advanced="true">
    <label>Example</label>
    <description>Without photographs, a pair can be generated in place of a registration.</description>
    <file fileExtensions=".npz">
      <name>outputPhantom</name>
      <label>Generated pair</label>
      <description>A pair with its landmarks, for NumPy.</description>
      <longflag>outputPhantom</longflag>
      <channel>output</channel>
    </file>
  </parameters>
  <parameters>
    <label>Verdict</label>
    <description>Filled in when the work ends.</description>
    <string>
      <name>status</name>
      <label>Status</label>
      <description>ok or doubtful.</description>
      <channel>output</channel>
    </string>
    <string>
      <name>warnings</name>
      <label>Warnings</label>
      <description>Why the result needs a look, or 'none'.</description>
      <channel>output</channel>
    </string>
    <double>
      <name>similarityBefore</name>
      <label>Similarity before</label>
      <description>Local correlation before the registration.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>similarityAfter</name>
      <label>Similarity after</label>
      <description>Local correlation after it.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>foldedPercent</name>
      <label>Folded voxels (%)</label>
      <description>The share where the Jacobian is not positive.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <double>
      <name>largestMotion</name>
      <label>Largest motion (px)</label>
      <description>Of any fixed pixel, in pixels.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
    <integer>
      <name>matchCount</name>
      <label>Matches</label>
      <description>How many points were matched and kept.</description>
      <channel>output</channel>
      <default>0</default>
    </integer>
    <double>
      <name>seconds</name>
      <label>Time (s)</label>
      <description>The time without start-up and saving.</description>
      <channel>output</channel>
      <default>0.000</default>
    </double>
  </parameters>
</executable>
