<!-- Some of Hive's dependencies name repositories that have since closed. -->
<settings>
  <mirrors>
    <mirror>
      <id>central-only</id>
      <mirrorOf>*,!central</mirrorOf>
      <url>file:///nonexistent</url>
      <blocked>true</blocked>
    </mirror>
  </mirrors>
</settings>
