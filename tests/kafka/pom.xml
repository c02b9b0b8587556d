<?xml version="1.0" encoding="UTF-8"?>
<!-- Lists the jars that scripts/kafka fetches. Nothing is built from it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>pillion</groupId>
  <artifactId>test-kafka</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <kafka>4.3.2</kafka>
  </properties>

  <dependencies>
    <!-- The broker. -->
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>${kafka}</version>
    </dependency>
    <!-- The stock tools, which the tests hold Pillion's offsets and partitioning against. -->
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-tools</artifactId>
      <version>${kafka}</version>
    </dependency>
    <!-- A peer in the benchmark. -->
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-streams</artifactId>
      <version>${kafka}</version>
    </dependency>
    <!-- Without a logger, a broker that fails says nothing. -->
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
